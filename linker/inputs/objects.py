"""Reads an object of a link, and its translation units of `-fgpu-rdc` code, which a device link takes."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache

from hipcc_py.bundler.base.binary import cut, encode
from hipcc_py.bundler.base.errors import FormatError, printable, reading
from hipcc_py.bundler.base.symbol_names import CUID
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.archive import Member
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.offload_entries import table_entries
from hipcc_py.bundler.host.registrations import Registration
from hipcc_py.bundler.host.relocatable import HostSymbols, Relocatable, is_bare
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.bitcode import BitcodeSymbol
from hipcc_py.bundler.offload.bundle import Entry

from .unit_symbols import CODE_MARK, FAT_BINARY, FAT_BINARY_SYMBOL, WRAPPER, content_id

_NO_SYMBOLS = HostSymbols(frozenset(), frozenset(), frozenset())


class InputFile:
    """An object. It is read when asked for and not kept open, as a link may have more than a process may open."""

    def __init__(self, name: str, place: Member, archive_path: str | None, mapped: Callable[[str], memoryview]) -> None:
        self.name, self.place, self.archive_path = printable(name), place, archive_path
        self._mapped = mapped

    def data(self) -> memoryview:
        return cut(self._mapped(self.place.path), self.place.offset, self.place.size, "the object")

    @contextmanager
    def open(self) -> Iterator[Relocatable]:
        with reading(self.name, "build it again"):
            yield _parsed(self)

    @cached_property
    def is_bare_bundle(self) -> bool:
        # Asked of every member of every archive. A thin one's file may be missing, and do no harm if it is not needed.
        is_there = self.place.offset > 0 or os.path.isfile(self.place.path)
        return is_there and is_bare(self._mapped(self.place.path)[self.place.offset :][: self.place.size])

    @cached_property
    def has_host_bitcode(self) -> bool:
        with self.open() as contents:
            return bitcode.is_bitcode(contents.host)

    @property
    def has_foreign_code(self) -> bool:
        """Whether it holds device code that is not HIP's."""
        with self.open() as contents:
            return bool(contents.foreign_code)

    def host_symbols(self) -> HostSymbols:
        with self.open() as contents:
            return contents.host_symbols

    def device_definitions(self) -> dict[str, BitcodeSymbol]:
        """What its device code defines, on any target."""
        modules = (module for unit in self.units for module in unit.modules.values())
        return {name: symbol for module in modules for name, symbol in module.defined.items()}

    @cached_property
    def table_entries(self) -> list[Registration]:
        """What an object of the new offload driver leaves for the link to register."""
        with self.open() as contents:
            return table_entries(contents)

    @cached_property
    def fat_binary_references(self) -> frozenset[str]:
        return frozenset(filter(FAT_BINARY_SYMBOL.fullmatch, self.hip_symbols.undefined))

    @property
    def registers(self) -> bool:
        """Whether it has kernels or variables for a fat binary that it does not hold itself."""
        return bool(self.fat_binary_references or self.table_entries)

    @property
    def needs_shared_names(self) -> bool:
        """Whether it is from a clang before 19, as that clang left it."""
        return FAT_BINARY in self.fat_binary_references and not any(unit.has_own_wrapper for unit in self.units)

    @cached_property
    def hip_symbols(self) -> HostSymbols:
        """The host symbols through which HIP's constructor finds its fat binary."""
        with self.open() as contents:
            if contents.elf and not _may_have_hip_symbols(contents.elf):
                return _NO_SYMBOLS
            kinds = (frozenset(name for name in names if name.startswith("__hip_")) for names in contents.host_symbols)
            return HostSymbols(*kinds)

    @cached_property
    def units(self) -> list["Unit"]:
        return _read_units(self)


class DeviceModule:
    """One translation unit's device code for one target."""

    def __init__(self, file: InputFile, number: int, entry: Entry) -> None:
        if (target := entry.target) is None:
            raise FormatError(f"it holds device code for '{printable(entry.id)}', which is no AMD GPU target")
        self.file, self.number, self.target = file, number, target
        self.source, self.symbols = _read_symbols(entry.payload)
        self.defined = {symbol.name: symbol for symbol in self.symbols if symbol.defined}
        self.cuid = next((name.removeprefix(CUID) for name in self.defined if name.startswith(CUID)), None)

    @property
    def needed(self) -> list[str]:
        """What others must define. Dynamic LDS is undefined on purpose, and weak references may stay so."""
        return [symbol.name for symbol in self.symbols if not (symbol.defined or symbol.weak or symbol.kind == "lds")]

    @property
    def origin(self) -> str:
        """The same for each compile of one source for one target."""
        return content_id(encode(f"{self.source} {self.target}"))

    @cached_property
    def code_mark(self) -> str:
        """A symbol that tells this compile's code from another's. Stored objects have it, so it must never change."""
        return f"{CODE_MARK}{self.origin}_{content_id(self.payload())}"

    def payload(self) -> memoryview:
        with self.file.open() as contents:
            return contents.unlinked_code[self.number].payload


class Unit:
    """One translation unit: a module for each target that it was compiled for."""

    def __init__(self, file: InputFile, modules: list[DeviceModule]) -> None:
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


def _read_units(file: InputFile) -> list[Unit]:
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


def _read_symbols(payload: memoryview) -> tuple[str, list[BitcodeSymbol]]:
    if bitcode.is_bitcode(payload):
        module = bitcode.read_module(payload)
        return module.source, module.symbols
    file = elf.Elf(payload) if elf.is_elf(payload) else None
    if file is None or file.header.type != elf.ET_REL:
        raise FormatError("its device code is neither bitcode nor an object, so it cannot be linked (is it --genco's?)")
    visible = {symbol.name: symbol for symbol in file.symbols if symbol.bind != elf.STB_LOCAL}

    def kind(symbol: elf.Symbol) -> str:
        if f"{symbol.name}.kd" in visible:
            return "kernel"
        return "function" if symbol.type == elf.STT_FUNC else "variable"

    return "", [
        BitcodeSymbol(name, kind(each), each.defined, each.bind == elf.STB_WEAK) for name, each in visible.items()
    ]


@lru_cache(maxsize=32)
def _parsed(file: InputFile) -> Relocatable:
    return Relocatable(file.data())


def _may_have_hip_symbols(file: elf.Elf) -> bool:
    """Far quicker than reading the symbols."""
    tables = (section for section in file.sections if section.type == elf.SHT_STRTAB)
    return any(b"__hip_" in bytes(file.contents(table)) for table in tables)
