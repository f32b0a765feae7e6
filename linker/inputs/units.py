"""Translation units of `-fgpu-rdc` code: what a device link takes, as a host link takes objects."""

import os
from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING

from hipcc_py.bundler.base.errors import FormatError, printable
from hipcc_py.bundler.base.symbol_names import CUID
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.gpu.matching import entry_target
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.bitcode import Symbol
from hipcc_py.bundler.offload.bundle import Entry

from .unit_symbols import FAT_BINARY, WRAPPER, content_id

if TYPE_CHECKING:
    from .inputs import InputFile


class DeviceModule:
    """One translation unit's device code for one target."""

    def __init__(self, file: "InputFile", number: int, entry: Entry) -> None:
        if (target := entry_target(entry)) is None:
            raise FormatError(f"it holds device code for '{printable(entry.id)}', which is no AMD GPU target")
        self.file, self.number, self.target = file, number, target
        self.source, self.symbols = _read_symbols(entry.payload)
        self.defined = {symbol.name: symbol for symbol in self.symbols if symbol.defined}
        self.cuid = next((name.removeprefix(CUID) for name in self.defined if name.startswith(CUID)), None)

    @property
    def needed(self) -> list[str]:
        """What others must define. Dynamic LDS is undefined on purpose, and weak references may stay so."""
        return [symbol.name for symbol in self.symbols if not (symbol.defined or symbol.weak or symbol.kind == "lds")]

    def payload(self) -> memoryview:
        with self.file.open() as contents:
            return contents.unlinked_code[self.number].payload


class Unit:
    """One translation unit: a module for each target that it was compiled for."""

    def __init__(self, file: "InputFile", modules: list[DeviceModule]) -> None:
        self.file = file
        self.modules = {module.target: module for module in modules}
        self._cuid = modules[0].cuid
        self.fat_binary_symbol = FAT_BINARY if self._cuid is None else f"{FAT_BINARY}_{self._cuid}"

    def __str__(self) -> str:
        source = next(iter(self.modules.values())).source
        part = f", its part from {printable(os.path.basename(source))}" if len(self.file.units) > 1 else ""
        return f"{self.file.name}{part}"

    @cached_property
    def id(self) -> str:
        """The same wherever its object is copied to."""
        return self._cuid or content_id(self.modules[min(self.modules)].payload())

    @property
    def has_own_wrapper(self) -> bool:
        return FAT_BINARY in self.file.hip_symbols.undefined and f"{WRAPPER}_{self.id}" in self.file.hip_symbols.weak

    @property
    def with_targets(self) -> str:
        return f"{self} (has {', '.join(map(str, sorted(self.modules)))})"

    @cached_property
    def has_device_code(self) -> bool:
        """False for host code compiled as HIP, whose modules hold only the weak helpers of HIP's headers."""
        return self.fat_binary_symbol in self.file.hip_symbols.undefined or any(
            symbol.kind == "kernel" or not (symbol.weak or name.startswith(CUID))
            for module in self.modules.values()
            for name, symbol in module.defined.items()
        )

    def module_for(self, target: TargetId) -> DeviceModule | None:
        """The most specific module that runs on `target`."""
        fitting = [each for each in self.modules if each.covers(target)]
        return self.modules[max(fitting, key=lambda each: len(each.modes))] if fitting else None


def read_units(file: "InputFile") -> list[Unit]:
    """One, unless the object has no `-fgpu-rdc` code or `ld -r` joined several."""
    with file.open() as contents:
        modules = [DeviceModule(file, number, entry) for number, entry in enumerate(contents.unlinked_code)]
    groups: dict[tuple[str, int], list[DeviceModule]] = {}
    seen: Counter[tuple[str, TargetId]] = Counter()
    for module in modules:
        origin = module.cuid or module.source
        groups.setdefault((origin, seen[origin, module.target]), []).append(module)
        seen[origin, module.target] += 1
    return [Unit(file, group) for group in groups.values()]


def _read_symbols(payload: memoryview) -> tuple[str, list[Symbol]]:
    if bitcode.is_bitcode(payload):
        module = bitcode.read_module(payload)
        return module.source, module.symbols
    file = elf.Elf(payload) if elf.is_elf(payload) else None
    if file is None or file.header.type != elf.ET_REL:
        raise FormatError("its device code is neither bitcode nor an object, so it cannot be linked (is it --genco's?)")
    visible = {symbol.name: symbol for symbol in file.symbols if symbol.bind != elf.STB_LOCAL}

    def kind(symbol: elf.Symbol) -> str:
        return "kernel" if f"{symbol.name}.kd" in visible else "function" if symbol.type == elf.STT_FUNC else "variable"

    return "", [Symbol(name, kind(each), each.defined, each.bind == elf.STB_WEAK) for name, each in visible.items()]
