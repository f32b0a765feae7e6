"""What a file holds, by bundle and by target. Only headers are read, so this is quick on any size of file."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from . import bitcode, faults
from .bundle import Entry
from .code_object import CodeObject
from .device_code import StrPath, target_label
from .errors import Error, FormatError, printable
from .kpack import read_reference
from .locate import Binary, Form, PayloadKind, Place, binaries, payload_kind
from .matching import entry_target
from .processors import PROCESSORS, format_release


class EntrySummary(NamedTuple):
    id: str
    target: str
    kind: PayloadKind
    format: str  # for people, such as "code object v5"
    code_object_version: int | None
    size: int  # in bytes, uncompressed
    kernel_count: int | None  # None if the format does not say
    oldest_rocm: str | None  # such as "6.2"; "none" if no release loads it, and None if that is not known
    oldest_rocm_reason: str | None


class BundleSummary(NamedTuple):
    form: Form
    offset: int
    size: int  # as stored
    compression: str | None  # "zlib" or "zstd"
    compression_version: int | None
    kpack_paths: tuple[str, ...]
    entries: tuple[EntrySummary, ...]  # without the host's


class TargetSummary(NamedTuple):
    target: str
    known: bool  # whether hipcc-py knows its processor
    size: int  # in bytes, uncompressed
    kernel_count: int | None
    bundle_count: int
    oldest_rocm: str | None
    oldest_rocm_reason: str | None


class FileSummary(NamedTuple):
    file: str
    kind: str
    size: int
    device_size: int  # as stored
    oldest_rocm: str | None  # that loads every target
    oldest_rocm_reason: str | None
    targets: tuple[TargetSummary, ...]
    bundles: tuple[BundleSummary, ...]
    errors: tuple[str, ...]  # what could not be read; the other fields describe the rest

    def only(self, is_wanted: Callable[[str], bool]) -> "FileSummary":
        """The summary with just some of its targets. The stored sizes stay those of the whole."""
        targets = tuple(each for each in self.targets if is_wanted(each.target))
        kept = {each.target for each in targets}
        bundles = (each._replace(entries=tuple(e for e in each.entries if e.target in kept)) for each in self.bundles)
        release, reason = newest_need(targets)
        return self._replace(oldest_rocm=release, oldest_rocm_reason=reason, targets=targets, bundles=tuple(bundles))


def summarize(path: StrPath) -> list[FileSummary]:
    """A summary of each file at or under `path` that has device code, or is damaged. A lone file always has one."""
    path = os.fspath(path)
    summaries = map(_summarize_file, binaries(path))
    return [each for each in summaries if each.bundles or each.errors or each.file == path]


def by_target(bundles: Iterable[BundleSummary]) -> tuple[TargetSummary, ...]:
    """Totals for each target, in the order of the GPUs' generations."""
    groups: dict[str, list[EntrySummary]] = {}
    for bundle in bundles:
        for entry in bundle.entries:
            groups.setdefault(entry.target, []).append(entry)
    return tuple(_summarize_target(target, groups[target]) for target in sorted(groups, key=target_order))


def target_order(target: str) -> tuple[int, str]:
    """A sort key that puts gfx90a before gfx1030, and generic and foreign targets last."""
    processor = target.partition(":")[0]
    return (len(processor) if processor.isalnum() else 99, target)


def newest_need(parts: Iterable[EntrySummary | TargetSummary]) -> tuple[str | None, str | None]:
    """The oldest ROCm that loads all of these, and why no older one does."""
    needs = {part.oldest_rocm: part.oldest_rocm_reason for part in parts if part.oldest_rocm}
    newest = max(needs, key=lambda text: [int(n) for n in text.replace("none", "99").split(".")], default=None)
    return (newest, needs[newest]) if newest else (None, None)


def _summarize_file(binary: Binary) -> FileSummary:
    bundles, errors, kind = [], list[str](), "unknown"
    try:
        for place in binary.places():
            entries = tuple(_summarize_entries(place, errors))
            if place.damage:
                errors.append(f"the bundle at offset {place.offset}: {place.damage}")
            bundles.append(_summarize_bundle(binary, place, entries))
        kind = binary.kind
    except Error as error:
        errors.append(str(error).removeprefix(f"{printable(binary.name)}: "))
    targets, stored = by_target(bundles), sum(bundle.size for bundle in bundles)
    return FileSummary(
        binary.name, kind, len(binary.data), stored, *newest_need(targets), targets, tuple(bundles), tuple(errors)
    )


def _summarize_bundle(binary: Binary, place: Place, entries: tuple[EntrySummary, ...]) -> BundleSummary:
    if place.form == "kpack":
        paths = read_reference(binary.data[place.offset :]).search_paths
        return BundleSummary(place.form, place.offset, 0, None, None, paths, ())
    version, method = place.bundle.compressed or (None, None)
    return BundleSummary(place.form, place.offset, place.bundle.size, method, version, (), entries)


def _summarize_entries(place: Place, errors: list[str]) -> Iterator[EntrySummary]:
    for entry in place.device_entries():
        kind = payload_kind(entry.payload)
        summary = EntrySummary(entry.id, target_label(entry), kind, "", None, len(entry.payload), None, None, None)
        try:
            yield _describe(place, entry, summary)
        except FormatError as error:
            errors.append(f"{printable(summary.target)} in the bundle at offset {place.offset}: {error}")
            yield summary._replace(format="damaged")


def _describe(place: Place, entry: Entry, summary: EntrySummary) -> EntrySummary:
    code, version, count = None, None, None
    if summary.kind == "code-object":
        code = CodeObject(entry.payload)
        if code.is_empty:
            text = "empty code object"
            return summary._replace(format=text, kernel_count=0, oldest_rocm="none", oldest_rocm_reason=text)
        text, version, count = f"code object v{code.version}", code.version, code.kernel_count
    elif summary.kind == "bitcode":
        modules = [bitcode.read_module(data) for data in bitcode.split_files(entry.payload)]
        text = f"bitcode of {printable(modules[0].producer.replace('LLVM', 'LLVM ')) or 'LLVM'}"
        count = sum(len(module.kernels) for module in modules)
    else:
        other = "text" if place.form == "text" else "unknown data"
        text = {"spirv": "SPIR-V", "empty": "empty entry"}.get(summary.kind, other)
    summary = summary._replace(format=text, code_object_version=version, kernel_count=count)
    needs = [*faults.entry_requirements(entry_target(entry), code), *faults.compression_requirements(place.bundle)]
    if not needs:
        return summary
    need = max(needs, key=lambda each: each.since)
    release = "none" if need.since == faults.NEVER else format_release(need.since)
    return summary._replace(oldest_rocm=release, oldest_rocm_reason=need.feature)


def _summarize_target(target: str, entries: list[EntrySummary]) -> TargetSummary:
    counts = [entry.kernel_count for entry in entries if entry.kernel_count is not None]
    known = target.partition(":")[0] in PROCESSORS or entries[0].kind == "spirv"
    size, need = sum(entry.size for entry in entries), newest_need(entries) if known else (None, None)
    return TargetSummary(target, known, size, sum(counts) if counts else None, len(entries), *need)
