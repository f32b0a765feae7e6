"""Checks a whole path: one file, or all those in a folder, wheel or archive."""

import os
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.files.containers import binaries
from hipcc_py.bundler.files.device_code import StrPath
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.families import expand_family
from hipcc_py.bundler.gpu.matching import choose, serves, states
from hipcc_py.bundler.gpu.releases import Release, format_release, parse_release, runtime_major_of
from hipcc_py.bundler.gpu.targets import TargetId, parse_gpu, target_order

from . import sets
from .check import Check
from .findings import Finding, Findings, Severity, finding
from .gpu_fit import check_gpus


class Verdict(NamedTuple):
    path: str
    ok: bool  # whether no finding is an error
    file_count: int  # of the files that hold device code
    bundle_count: int
    targets: tuple[str, ...]
    findings: tuple[Finding, ...]


def check_path(
    path: StrPath,
    gpus: Iterable[str | TargetId] = (),
    rocm: str | None = None,
    *,
    exclude: Sequence[str] = (),
    ignore: Collection[str] = (),
) -> Verdict:
    """Whether everything at or under `path` loads: at all, on each of `gpus`, and on ROCm release `rocm`.

    Files whose names match a pattern of `exclude` are not read, and the kinds of finding in `ignore` are dropped.
    """
    path, release, wanted = os.fspath(path), None if rocm is None else parse_release(rocm), parse_gpus(gpus)
    included = (each for each in binaries(path) if not is_excluded(each.parts, exclude))
    verdict = check_binaries(path, included, wanted, release)
    return with_findings(verdict, (each for each in verdict.findings if each.kind not in ignore))


def check_binaries(path: str, files: Iterable[Binary], wanted: Sequence[TargetId], release: Release | None) -> Verdict:
    findings: list[Finding] = []
    bundles: list[list[TargetId]] = []
    alternatives = _Sets()
    file_count, is_launchable = 0, False
    for binary in files:
        inside = binary.name.removeprefix(path)  # empty for a file that was named itself
        if inside and (other := _other_gpu_of_archive(binary, wanted)):
            alternatives.add_loose(binary, [other])
            continue
        is_loose = bool(inside) and sets.is_for_one_gpu(binary)
        is_named = bool(inside) and not is_loose and sets.is_named_for_its_gpu(binary, inside)
        is_data = inside.rstrip(")").endswith(".bc")  # a device library, for a JIT compiler
        check = Check(binary, wanted, release, must_serve=not (is_loose or is_named or is_data))
        targets = check.targets
        try:
            findings += check.run()
        except Error as error:
            cause = str(error).removeprefix(f"{printable(binary.name)}: ")
            findings.append(finding("unreadable", cause)._replace(file=binary.name))
        if is_loose:
            alternatives.add_loose(binary, [target for each in targets for target in each])
        elif is_named and not is_data:
            alternatives.add_named(binary, check.own_targets or [[target for each in targets for target in each]])
        is_opened = not (is_named and wanted) or any(serves(each, gpu) for each in targets for gpu in wanted)
        if release and targets and is_opened:
            findings += _other_runtime(binary, release)
        file_count += bool(targets)
        bundles += targets
        is_launchable |= any(targets) and not is_data
    present = alternatives.targets()
    if not (is_launchable or present) and all(each.severity != "error" for each in findings):
        present[path] = []
    for name, served in present.items():
        check_gpus(served, wanted, of_set := Findings(name), None)
        findings += of_set.all()
    names = sorted({str(target) for each in bundles for target in each}, key=target_order)
    return with_findings(Verdict(path, True, file_count, len(bundles), tuple(names), ()), findings)


class _Sets:
    """Gathers the targets of files that are alternatives to each other."""

    def __init__(self) -> None:
        self._loose: dict[str, list[TargetId]] = {}
        self._named: dict[str, dict[str, list[TargetId]]] = {}

    def add_loose(self, binary: Binary, targets: list[TargetId]) -> None:
        self._loose.setdefault(sets.folder_of(binary), []).extend(targets)

    def add_named(self, binary: Binary, bundles: list[list[TargetId]]) -> None:
        """A library counts for the targets that all its bundles serve."""
        distinct = {tuple(each) for each in bundles if each}
        any_has = sorted({target for each in distinct for target in each})
        common = [t for t in any_has if all(choose(each, state) for each in distinct for state in states(t))]
        self._named.setdefault(sets.without_gpu(binary.name), {})[binary.name] = common

    def targets(self) -> dict[str, list[TargetId]]:
        """By the name of the set, which for one library alone is that library's."""
        found = dict(self._loose)
        for pattern, members in self._named.items():
            name = pattern if len(members) > 1 else next(iter(members))
            found[name] = [target for each in members.values() for target in each]
        return {name: list(dict.fromkeys(targets)) for name, targets in found.items()}


def _other_gpu_of_archive(binary: Binary, wanted: Sequence[TargetId]) -> TargetId | None:
    """The runtime finds a kpack archive by its name, so none of the wanted GPUs opens one that is named for another."""
    named = sets.processor_in_name(binary.parts[-1]) if binary.parts[-1].endswith(".kpack") else None
    return named if named and wanted and not any(serves([named], gpu) for gpu in wanted) else None


def _other_runtime(binary: Binary, release: Release) -> list[Finding]:
    """An older runtime can be installed beside a release, so needing one is only a warning."""
    try:
        name, major = binary.runtime or ("", runtime_major_of(release))
    except Error:  # the check has said why
        return []
    if major == runtime_major_of(release):
        return []
    cause = f"it needs {name}, which ROCm {format_release(release)} does not have"
    severity: Severity = "error" if major > runtime_major_of(release) else "warning"
    return [finding("other-runtime", cause, severity)._replace(file=binary.name)]


def with_findings(verdict: Verdict, findings: Iterable[Finding]) -> Verdict:
    kept = tuple(findings)
    return verdict._replace(ok=all(each.severity != "error" for each in kept), findings=kept)


def parse_gpus(gpus: Iterable[str | TargetId]) -> list[TargetId]:
    if isinstance(gpus, str | TargetId):
        gpus = [gpus]
    found: list[TargetId] = []
    for gpu in gpus:
        found += map(parse_gpu, expand_family(gpu)) if isinstance(gpu, str) else [gpu]
    return list(dict.fromkeys(found))


def is_excluded(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    """A pattern may match the whole name, with slashes between containers, or its end from any slash on."""
    name = "/" + "/".join(parts)
    return any(fnmatchcase(name, f"*/{each.lstrip('/')}{more}") for each in patterns for more in ("", "/*"))
