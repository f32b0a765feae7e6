"""Checks a whole path: one file, or all those in a folder, wheel or archive."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.files.containers import binaries
from hipcc_py.bundler.files.device_code import StrPath
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.families import expand_family
from hipcc_py.bundler.gpu.releases import Release, parse_release
from hipcc_py.bundler.gpu.targets import TargetId, parse_gpu, target_order

from .check import Check
from .findings import Finding, Findings, finding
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
    sets: dict[str, list[TargetId]] = {}
    file_count, is_launchable = 0, False
    for binary in files:
        is_alternative = binary.name != path and is_for_one_gpu(binary)
        is_data = binary.name != path and binary.parts[-1].endswith(".bc")  # a device library, for a JIT compiler
        check = Check(binary, wanted, release, must_serve=not (is_alternative or is_data))
        try:
            findings += check.run()
        except Error as error:
            cause = str(error).removeprefix(f"{printable(binary.name)}: ")
            findings.append(finding("unreadable", cause)._replace(file=binary.name))
        file_count += bool(check.targets)
        bundles += check.targets
        is_launchable |= any(check.targets) and not is_data
        if is_alternative:
            sets.setdefault(_folder_of(binary), []).extend(target for each in check.targets for target in each)
    if not is_launchable and all(each.severity != "error" for each in findings):
        sets[path] = []
    for folder, present in sets.items():
        check_gpus(list(dict.fromkeys(present)), wanted, of_folder := Findings(folder), None)
        findings += of_folder.all()
    targets = sorted({str(target) for each in bundles for target in each}, key=target_order)
    verdict = Verdict(path, True, file_count, len(bundles), tuple(targets), ())
    return with_findings(verdict, findings)


def with_findings(verdict: Verdict, findings: Iterable[Finding]) -> Verdict:
    kept = tuple(findings)
    return verdict._replace(ok=all(each.severity != "error" for each in kept), findings=kept)


def parse_gpus(gpus: Iterable[str | TargetId]) -> list[TargetId]:
    found: list[TargetId] = []
    for gpu in [gpus] if isinstance(gpus, str | TargetId) else gpus:
        found += map(parse_gpu, expand_family(gpu)) if isinstance(gpu, str) else [gpu]
    return list(dict.fromkeys(found))


def is_excluded(parts: Sequence[str], patterns: Sequence[str]) -> bool:
    """A pattern may match the whole name, with slashes between containers, or its end from any slash on."""
    name = "/" + "/".join(parts)
    return any(fnmatchcase(name, f"*/{each.lstrip('/')}{more}") for each in patterns for more in ("", "/*"))


def is_for_one_gpu(binary: Binary) -> bool:
    """Libraries such as rocBLAS ship a file per GPU and load the one that fits, so only the set must serve a GPU."""
    try:
        if binary.kind != "bundle":
            return binary.kind in ("code-object", "kpack")
        return all(place.is_final and len({each.processor for each in place.targets}) == 1 for place in binary.places())
    except Error:
        return False


def _folder_of(binary: Binary) -> str:
    """Folders that differ only in the GPU that they are named for count as one."""
    *containers, last = binary.parts
    folder = re.sub(r"gfx\d+[0-9a-fX]?(?:[-:_]?(?:xnack|sramecc)[-+]?)*", "*", os.path.dirname(last))
    parts = [*containers, folder] if folder else containers or ["."]
    return "(".join(parts) + ")" * (len(parts) - 1)
