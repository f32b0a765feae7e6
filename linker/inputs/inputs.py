"""The objects of a link, loose or in archives."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, lru_cache

from hipcc_py.bundler.base.binary import cut, map_file
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.elf import archive, elf
from hipcc_py.bundler.elf.archive import Member
from hipcc_py.bundler.host.offload_entries import table_entries
from hipcc_py.bundler.host.registrations import Registration
from hipcc_py.bundler.host.relocatable import HostSymbols, Relocatable, is_bare
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.bitcode import Symbol

from .unit_symbols import FAT_BINARY, FAT_BINARY_SYMBOL
from .units import Unit, read_units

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

    def device_definitions(self) -> dict[str, Symbol]:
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
    def units(self) -> list[Unit]:
        return read_units(self)


class Inputs:
    """Hands out one `InputFile` per object, however it is named: by path, in a thin archive, or by a stand-in."""

    def __init__(self) -> None:
        self._mapped = lru_cache(maxsize=32)(map_file)
        self._real_path = cache(os.path.realpath)
        self._files: dict[tuple[str, int], InputFile] = {}
        self._archives: dict[str, list[tuple[str, InputFile]] | None] = {}
        self.names: dict[str, str] = {}
        """What to call scratch files in messages."""

    def object(self, path: str) -> InputFile:
        return self._intern(self.names.get(path, path), Member(path, path, 0, os.path.getsize(path)), None)

    def members(self, path: str) -> list[tuple[str, InputFile]] | None:
        """An archive's members with their names, or None for any other file."""
        identity = self._real_path(path)
        if identity not in self._archives:
            self._archives[identity] = None
            if archive.is_archive(data := self._mapped(path)):
                shown = path.removeprefix("./")
                with reading(shown, "build it again"):
                    self._archives[identity] = [
                        (member.name, self._intern(f"{shown}({member.name})", member, path))
                        for member in archive.read_archive(data, path)
                    ]
        return self._archives[identity]

    def files_in(self, path: str) -> list[InputFile]:
        """An archive's members, or else the file itself."""
        members = self.members(path)
        return [self.object(path)] if members is None else [file for _, file in members]

    def all_files_in(self, paths: Iterable[str]) -> list[InputFile]:
        return list(dict.fromkeys(file for path in paths for file in self.files_in(path)))

    def read_loose_objects(self, paths: Iterable[str]) -> None:
        for path in paths:
            if self.members(path) is None:
                _ = self.object(path).units

    def add_stand_in(self, path: str, original: InputFile) -> None:
        self._files[os.path.realpath(path), 0] = original
        self.names[path] = original.name

    def add_stand_in_archive(self, path: str, original: str, members: list[tuple[str, InputFile]]) -> None:
        self._archives[os.path.realpath(path)] = members
        self.names[path] = printable(original)

    def _intern(self, name: str, place: Member, archive_path: str | None) -> InputFile:
        key = (self._real_path(place.path), place.offset)
        if key not in self._files:
            self._files[key] = InputFile(name, place, archive_path, self._mapped)
        return self._files[key]


@lru_cache(maxsize=32)
def _parsed(file: InputFile) -> Relocatable:
    return Relocatable(file.data())


def _may_have_hip_symbols(file: elf.Elf) -> bool:
    """Far quicker than reading the symbols."""
    tables = (section for section in file.sections if section.type == elf.SHT_STRTAB)
    return any(b"__hip_" in bytes(file.contents(table)) for table in tables)
