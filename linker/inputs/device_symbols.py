"""Finds who defines each device symbol of one target, and reports those that none or several define."""

import re
from collections.abc import Iterable, Iterator, Sequence

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.symbol_names import CUID
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.linker.interface.errors import LinkError, raise_all, report

from .objects import DeviceModule, InputFile, Unit

Program = dict[Unit, DeviceModule]  # in link order


def program_for(target: TargetId, units: Sequence[Unit]) -> Program:
    return {unit: module for unit in units if (module := unit.module_for(target))}


def refuse_host_only_code(registering: Sequence[InputFile], units: Sequence[Unit]) -> None:
    if registering and not any(unit.has_device_code for unit in units):
        summary = "these inputs register kernels or variables, but hold no device code:"
        cure = "Compile them without --cuda-host-only, and do not strip their __CLANG_OFFLOAD_BUNDLE__ sections."
        raise LinkError(report(summary, (file.name for file in registering), cure))


def refuse_duplicates(programs: Iterable[Program]) -> None:
    raise_all(problem for program in programs for problem in _duplicate_definitions(program))


def _duplicate_definitions(program: Program) -> Iterator[str]:
    definers: dict[str, list[Unit]] = {}
    for unit, module in program.items():
        for name, symbol in module.defined.items():
            if not symbol.weak:
                definers.setdefault(name, []).append(unit)
    for name, units in definers.items():
        if len(units) > 1:
            twins = name.startswith(CUID)
            summary = "one compilation is linked twice:" if twins else f"duplicate device symbol {demangle(name)}, in:"
            cure = "Link it once." if twins else "Keep one definition, or make it inline or static."
            yield report(summary, (unit.with_targets for unit in units), cure)


def undefined_symbols(linker_errors: str, program: Program) -> Iterator[str]:
    """Reword lld's complaints. It is the judge, because a reference from code that is never used does no harm."""
    users: dict[str, list[Unit]] = {
        name: [] for name in re.findall(r"error: undefined (?:\w+ )?symbol: (\S+)", linker_errors)
    }
    for unit, module in program.items():
        for name in module.needed:
            if name in users:
                users[name].append(unit)
    for name, units in users.items():
        offenders = [unit.with_targets for unit in units] or ["code that the compiler generated"]
        cure = _cure_for_undefined(name, [program[unit] for unit in units])
        yield report(f"undefined device symbol {demangle(name)}, needed by:", offenders, cure)


def _cure_for_undefined(name: str, users: list[DeviceModule]) -> str:
    if any(other.startswith(f"{name}.static.") for module in users for other in module.defined):
        return (
            "With -fgpu-rdc, clang loses a static device variable that device code uses before host code first "
            "does. Drop the `static`, or mention the variable in host code above the kernel."
        )
    return "Add the object or library that defines it, and compile that with -fgpu-rdc too."
