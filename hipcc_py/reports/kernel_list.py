"""Chooses and orders the kernels that `inspect --kernels` shows."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from hipcc_py.bundler.files.device_code import readable_device_code
from hipcc_py.bundler.gpu.targets import target_order
from hipcc_py.bundler.report.kernels import Kernel, read_kernels, with_sources
from hipcc_py.console.progress import progress
from hipcc_py.toolchain.llvm_tools import installed_llvm


class Query(NamedTuple):
    pattern: str | None
    only_spilling: bool
    sort: str
    top: int | None
    sources: bool


def find_kernels(path: str, is_wanted: Callable[[str], bool], query: Query) -> list[Kernel]:
    """The kernels asked for, by target and then in the order asked for."""
    matches = _name_test(query.pattern)
    by_target: dict[str, list[tuple[int, Kernel]]] = {}  # each with the number of the piece that it is in
    with progress("Reading code objects") as meter:
        for number, code in enumerate(meter.counting(readable_device_code(path))):
            if not is_wanted(code.target):
                continue
            for kernel in read_kernels(code):
                if (matches(kernel.name) or matches(kernel.mangled)) and (spills(kernel) or not query.only_spilling):
                    by_target.setdefault(kernel.target, []).append((number, kernel))
    chosen = [
        pair
        for target in sorted(by_target, key=target_order)
        for pair in sorted(by_target[target], key=lambda pair: _rank(pair[1], query.sort))[: query.top]
    ]
    return _with_sources(path, chosen) if query.sources else [kernel for _, kernel in chosen]


def spills(kernel: Kernel) -> int:
    return (kernel.vgpr_spills or 0) + (kernel.sgpr_spills or 0)


def _name_test(pattern: str | None) -> Callable[[str], object]:
    """Demangled names are full of brackets and stars, so a pattern always counts as plain text too."""
    text = pattern or ""
    with suppress(re.error, OverflowError):
        expression = re.compile(text)
        return lambda name: text in name or expression.search(name)
    return lambda name: text in name


def _rank(kernel: Kernel, key: str) -> tuple[float, str]:
    if key == "occupancy":
        return kernel.occupancy or float("inf"), kernel.name
    if key == "name":
        return 0, kernel.name
    amount = spills(kernel) if key == "spills" else getattr(kernel, key)
    return -(amount or 0), kernel.name


def _with_sources(path: str, chosen: list[tuple[int, Kernel]]) -> list[Kernel]:
    """A second pass, so that debug information is read only where a kernel that is shown needs it."""
    kernels = [kernel for _, kernel in chosen]
    places: dict[int, list[int]] = {}
    for place, (number, _) in enumerate(chosen):
        places.setdefault(number, []).append(place)
    with installed_llvm() as llvm, progress("Looking up source lines") as meter:
        for number, code in enumerate(meter.counting(readable_device_code(path))):
            own = places.get(number, [])
            located = with_sources(code, [kernels[each] for each in own], llvm.try_ir)
            for place, kernel in zip(own, located, strict=True):
                kernels[place] = kernel
    return kernels
