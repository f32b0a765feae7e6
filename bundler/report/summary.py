"""Summarises a file by bundle and by target. Only headers are read, so this is quick at any size."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error, FormatError, printable
from hipcc_py.bundler.check import requirements
from hipcc_py.bundler.check.requirements import NEVER, Requirement
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.files.containers import binaries
from hipcc_py.bundler.files.device_code import StrPath
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.files.place import Form, PayloadKind, Place, payload_kind
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.releases import format_release
from hipcc_py.bundler.gpu.targets import TargetId, target_order
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.offload.kpack import read_reference
from hipcc_py.bundler.offload.spirv import read_spirv

_EMPTY = "empty code object"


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
                errors.append(place.damage)
            bundles.append(_summarize_bundle(binary, place, entries))
        kind = binary.kind
    except Error as error:
        errors.append(str(error).removeprefix(f"{printable(binary.name)}: "))
    targets, stored = by_target(bundles), sum(bundle.size for bundle in bundles)
    return FileSummary(
        binary.name, kind, len(binary.data), stored, *newest_need(targets), targets, tuple(bundles), tuple(errors)
    )


def _summarize_bundle(binary: Binary, place: Place, entries: tuple[EntrySummary, ...]) -> BundleSummary:
    if place.form == "kpack" and place.wrappers and not place.damage:
        paths = read_reference(binary.data[place.offset :]).search_paths
        return BundleSummary(place.form, place.offset, 0, None, None, paths, entries)
    version, method = place.bundle.compressed or (None, None)
    return BundleSummary(place.form, place.offset, place.bundle.size, method, version, (), entries)


def _summarize_entries(place: Place, errors: list[str]) -> Iterator[EntrySummary]:
    storage = tuple(requirements.of_storage(place))
    for entry in place.device_entries():
        target, kind = entry.target, payload_kind(entry.payload)
        label = str(target or entry.id)
        try:
            text, version, count = _describe(entry.payload, kind, place.form)
        except FormatError as error:
            errors.append(f"{printable(label)} in the bundle at offset {place.offset}: {error}")
            text, version, count = "damaged", None, None
        is_useless = text in (_EMPTY, "damaged") or (place.is_final and kind in ("empty", "other"))
        need = ("none", text) if is_useless else _need(target, version, storage)
        yield EntrySummary(entry.id, label, kind, text, version, len(entry.payload), count, *need)


def _describe(payload: memoryview, kind: PayloadKind, form: Form) -> tuple[str, int | None, int | None]:
    """The format, the code object version and the number of kernels."""
    if kind == "code-object":
        code = CodeObject(payload)
        return (_EMPTY, None, 0) if code.is_empty else (f"code object v{code.version}", code.version, code.kernel_count)
    if kind == "bitcode":
        modules = [bitcode.read_module(data) for data in bitcode.split_files(payload)]
        producer = printable(modules[0].producer.replace("LLVM", "LLVM ")) or "LLVM"
        return f"bitcode of {producer}", None, sum(len(module.kernels) for module in modules)
    if kind == "spirv":
        return "SPIR-V", None, len(read_spirv(payload).kernels)
    if kind == "empty":
        return "empty entry", None, None
    return "text" if form == "text" else "unknown data", None, None


@lru_cache(maxsize=256)
def _need(
    target: TargetId | None, version: int | None, storage: tuple[Requirement, ...]
) -> tuple[str | None, str | None]:
    need = max([*requirements.of_entry(target, version), *storage], key=lambda each: each.since, default=None)
    if need is None:
        return None, None
    return "none" if need.since == NEVER else format_release(need.since), need.feature


def _summarize_target(target: str, entries: list[EntrySummary]) -> TargetSummary:
    counts = [entry.kernel_count for entry in entries if entry.kernel_count is not None]
    known = target.partition(":")[0] in PROCESSORS or entries[0].kind == "spirv"
    size, need = sum(entry.size for entry in entries), newest_need(entries) if known else (None, None)
    return TargetSummary(target, known, size, sum(counts) if counts else None, len(entries), *need)
