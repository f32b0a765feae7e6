"""Reads Windows programs and DLLs (PE) and objects (COFF).

Clang names their sections as it does in ELF. A link cuts each name to eight bytes: `.hip_fat`, `.hipFatB`.
lief copies all that it is given, so of a linked file it gets only the headers, and the imports are read in place.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from struct import Struct
from typing import Any, NamedTuple

import lief

from hipcc_py.bundler.base.address_space import AddressSpace
from hipcc_py.bundler.base.binary import cut, decode, unpack
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.limits import Tally

from . import headers

lief.logging.disable()

NAME_SIZE = 8
_CODE, _UNINITIALIZED, _DISCARDABLE = 0x20, 0x80, 0x0200_0000
_IMPORTS, _CERTIFICATES, _DELAYED_IMPORTS = 1, 4, 13  # data directories
_CHECKSUM_FIELD = 88  # from "PE\0\0"
_ADDEND, _THUNK = Struct("<i"), Struct("<Q")
_DESCRIPTORS = {_IMPORTS: Struct("<I8xII"), _DELAYED_IMPORTS: Struct("<4xI4xII12x")}
_HINT_SIZE = 2  # before an import's name
_MAX_LIBRARIES, _MAX_IMPORTS = 1024, 1 << 16


class CoffSection(NamedTuple):
    name: str
    offset: int
    size: int  # in the file, without padding
    address: int
    flags: int

    @property
    def span(self) -> range:
        return range(self.offset, self.offset + self.size)

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _CODE)

    @property
    def is_debug(self) -> bool:
        return bool(self.flags & _DISCARDABLE)


class CoffReference(NamedTuple):
    """What a relocation in an object's code refers to."""

    symbol: str
    section: CoffSection | None  # None if another file defines the symbol
    offset: int  # within that section


class _ImportedDll(NamedTuple):
    name: str
    names: int  # the address of a row of pointers to what is imported
    slots: int  # and of the row that the loader fills


class Program(AddressSpace):
    """A program or DLL, at the address that it asks for. Its pointers hold such addresses."""

    def __init__(self, data: memoryview) -> None:
        super().__init__(data)
        parsed = _parse_headers(data)
        self.is_x86_64 = headers.is_x86_64(data)
        self.checksum_offset: int = parsed.dos_header.addressof_new_exeheader + _CHECKSUM_FIELD
        self._base: int = parsed.optional_header.imagebase
        self._directories = {number: each.rva for number, each in enumerate(parsed.data_directories) if each.size}
        self.sections = []
        for each in parsed.sections:
            name, stored = _text(each.name), each.sizeof_raw_data
            cut(data, each.pointerto_raw_data if stored else 0, stored, f"section {name!r}")
            size, address = min(stored, each.virtual_size or stored), self._base + each.virtual_address
            self.sections.append(CoffSection(name, each.pointerto_raw_data, size, address, each.characteristics))
        Tally("the sections", len(data)).add(sum(each.size for each in self.sections))

    @property
    def is_signed(self) -> bool:
        return _CERTIFICATES in self._directories

    def named(self, name: str) -> list[CoffSection]:
        return [each for each in self.sections if each.name == name[:NAME_SIZE]]

    def offset_of(self, address: int) -> int | None:
        section = self._section_at(address)
        return section and section.offset + address - section.address

    @property
    def needed(self) -> list[str]:
        """The DLLs that it names."""
        return [library.name for library in self._libraries]

    def imports(self, prefix: str) -> dict[int, str]:
        """Of the HIP runtime's DLL."""
        found = {}
        if library := next((each for each in self._libraries if "amdhip64" in each.name.lower()), None):
            table = self.at(library.names, _MAX_IMPORTS * _THUNK.size)
            for start in range(0, len(table) - _THUNK.size + 1, _THUNK.size):
                if not (thunk := _THUNK.unpack_from(table, start)[0]):
                    break
                if (name := self.string_at(self._base + thunk + _HINT_SIZE)).startswith(prefix):
                    found[library.slots + start] = name
        return found

    @cached_property
    def _libraries(self) -> list[_ImportedDll]:
        libraries = []
        for number, layout in _DESCRIPTORS.items():
            if number not in self._directories:
                continue
            table = self.at(self._base + self._directories[number], _MAX_LIBRARIES * layout.size)
            for fields in layout.iter_unpack(table[: len(table) - len(table) % layout.size]):
                names, name, slots = fields if number == _IMPORTS else (fields[2], *fields[:2])
                if not name:
                    break
                text = self.string_at(self._base + name)
                libraries.append(_ImportedDll(text, self._base + (names or slots), self._base + slots))
        return libraries

    def _section_at(self, address: int) -> CoffSection | None:
        return next((each for each in self.sections if 0 <= address - each.address < each.size), None)


class Object:
    def __init__(self, data: memoryview) -> None:
        headers.require_little_overlap(data)
        self.data = data
        self._parsed: Any = lief.COFF.parse(bytes(data))
        if self._parsed is None:
            raise FormatError("the COFF object's headers are damaged")
        self.is_x86_64 = headers.is_x86_64(data)
        self.sections = []
        for each in self._parsed.sections:
            try:
                name = _text(each.coff_string.string if each.coff_string else each.name)
            except UnicodeDecodeError:
                raise FormatError("a section's name is garbled") from None
            size = 0 if each.characteristics & _UNINITIALIZED else each.sizeof_raw_data
            cut(data, each.pointerto_raw_data if size else 0, size, f"section {name[:200]!r}")
            self.sections.append(CoffSection(name, each.pointerto_raw_data, size, 0, each.characteristics))

    def named(self, name: str) -> list[CoffSection]:
        return [each for each in self.sections if each.name == name]

    @cached_property
    def undefined(self) -> set[str]:
        return {_text(each.name) for each in self._parsed.symbols if not each.section_idx}

    def references_of(self, functions: tuple[str, ...]) -> Iterator[CoffReference]:
        """What the x86-64 code of these functions refers to, in order. A function ends where the next symbol starts."""
        starts: dict[int, dict[int, bool]] = {}  # by section and offset: whether one of `functions` starts there
        for each in self._parsed.symbols:
            if each.is_function:
                starts.setdefault(each.section_idx, {})[each.value] = _text(each.name) in functions
        for number, (section, parsed) in enumerate(zip(self.sections, self._parsed.sections, strict=True), 1):
            if not any(starts.get(number, {}).values()):
                continue
            offsets = sorted(starts[number])
            for each in sorted(parsed.relocations, key=lambda each: each.address):
                before = bisect_right(offsets, each.address)
                if before and starts[number][offsets[before - 1]] and (symbol := each.symbol):
                    (addend,) = unpack(_ADDEND, self.data, section.offset + each.address, "a relocation")
                    is_defined = 0 < symbol.section_idx <= len(self.sections)
                    home = self.sections[symbol.section_idx - 1] if is_defined else None
                    yield CoffReference(_text(symbol.name), home, symbol.value + addend)


def _parse_headers(data: memoryview) -> Any:
    config = lief.PE.ParserConfig()
    config.parse_imports = config.parse_exports = config.parse_reloc = False
    config.parse_rsrc = config.parse_signature = False
    if (parsed := lief.PE.parse(bytes(headers.headers_of_program(data)), config)) is None:
        raise FormatError("the PE headers are damaged")
    return parsed


def _text(name: str | bytes) -> str:
    """lief gives bytes for a name that is no UTF-8."""
    return name if isinstance(name, str) else decode(name)
