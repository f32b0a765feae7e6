"""Checks a whole path: one file, or all those in a folder, wheel or archive."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.files.containers import binaries
from hipcc_py.bundler.files.device_code import StrPath
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.releases import parse_release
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


def check_path(path: StrPath, gpus: Iterable[str | TargetId] = (), rocm: str | None = None) -> Verdict:
    """Whether everything at or under `path` loads: at all, on each of `gpus`, and on ROCm release `rocm`."""
    path, release = os.fspath(path), None if rocm is None else parse_release(rocm)
    gpus = [gpus] if isinstance(gpus, str | TargetId) else gpus
    wanted = list(dict.fromkeys(parse_gpu(gpu) if isinstance(gpu, str) else gpu for gpu in gpus))
    findings: list[Finding] = []
    whole = Findings(path)
    bundles: list[list[TargetId]] = []
    alternatives: dict[TargetId, None] = {}
    file_count = 0
    for binary in binaries(path):
        is_alternative = binary.name != path and _is_for_one_gpu(binary)
        is_data = binary.name != path and binary.parts[-1].endswith(".bc")  # a device library, for a JIT compiler
        check = Check(binary, wanted, release, must_serve=not (is_alternative or is_data))
        try:
            findings += check.run()
        except Error as error:
            cause = str(error).removeprefix(f"{printable(binary.name)}: ")
            findings.append(finding("unreadable", cause)._replace(file=binary.name))
        file_count += bool(check.targets)
        bundles += check.targets
        if is_alternative:
            alternatives.update((target, None) for targets in check.targets for target in targets)
    if alternatives or not (bundles or findings):
        check_gpus(list(alternatives), wanted, whole, None)
    findings += whole.all()
    targets = sorted({str(target) for each in bundles for target in each}, key=target_order)
    ok = all(each.severity != "error" for each in findings)
    return Verdict(path, ok, file_count, len(bundles), tuple(targets), tuple(findings))


def _is_for_one_gpu(binary: Binary) -> bool:
    """Libraries such as rocBLAS ship a file per GPU and load the one that fits, so only the set must serve a GPU."""
    try:
        if binary.kind != "bundle":
            return binary.kind == "code-object"
        return all(place.is_final and len(list(place.device_entries())) == 1 for place in binary.places())
    except Error:
        return False
