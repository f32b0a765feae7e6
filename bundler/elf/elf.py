"""Reads 64-bit little-endian ELF: host objects, programs and GPU code objects alike.

A header points to two tables. Sections are the linker's view, segments the loader's.
Fields keep the names of the ELF specification, without their prefixes.
"""

from collections.abc import Iterator
from functools import cached_property
from struct import Struct
from typing import NamedTuple

from hipcc_py.bundler.base.binary import c_strings, cut, starts_with, unpack
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.limits import Tally

MAGIC = b"\x7fELF"
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
EM_PPC64, EM_X86_64, EM_AARCH64, EM_AMDGPU = 21, 62, 183, 224
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 1, 2, 3, 4, 7, 8, 11
SHT_HASH, SHT_DYNAMIC, SHT_REL, SHT_GROUP, SHT_SYMTAB_SHNDX = 5, 6, 9, 17, 18
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_STRINGS, SHF_EXCLUDE = 0x1, 0x2, 0x4, 0x20, 0x80000000
SHF_INFO_LINK, SHF_TLS = 0x40, 0x400
SHN_UNDEF, SHN_LORESERVE, SHN_COMMON, SHN_XINDEX = 0, 0xFF00, 0xFFF2, 0xFFFF
STB_LOCAL, STB_GLOBAL, STB_WEAK = 0, 1, 2
STT_OBJECT, STT_FUNC, STT_SECTION = 1, 2, 3
STV_DEFAULT, STV_HIDDEN = 0, 2
PT_NULL, PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_PHDR = 0, 1, 2, 3, 4, 6
PF_X, PF_W, PF_R = 1, 2, 4

HEADER = Struct("<4sBBBBB7xHHIQQQIHHHHHH")
SECTION = Struct("<IIQQQQIIQQ")
SEGMENT = Struct("<IIQQQQQQ")
SYMBOL = Struct("<IBBHQQ")
RELOCATION = Struct("<QIIq")
DYNAMIC = Struct("<qQ")
_SYMBOL_NAME = Struct("<I20x")


class Header(NamedTuple):
    magic: bytes
    word_size: int
    byte_order: int
    ident_version: int
    osabi: int
    abiversion: int
    type: int
    machine: int
    version: int
    entry: int
    phoff: int
    shoff: int
    flags: int
    ehsize: int
    phentsize: int
    phnum: int
    shentsize: int
    shnum: int
    shstrndx: int


class Section(NamedTuple):
    name: str
    number: int
    name_offset: int
    type: int
    flags: int
    addr: int
    offset: int
    size: int
    link: int
    info: int
    addralign: int
    entsize: int

    @property
    def is_debug(self) -> bool:
        return self.name.startswith((".debug_", ".zdebug_", ".rela.debug_")) and not self.flags & SHF_ALLOC

    def pack(self) -> bytes:
        return SECTION.pack(*self[2:])


class Segment(NamedTuple):
    type: int
    flags: int
    offset: int
    vaddr: int
    paddr: int
    filesz: int
    memsz: int
    align: int

    def holds(self, section: Section) -> bool:
        """Whether it puts all of the section at the section's address."""
        start = section.addr - self.vaddr
        if section.type == SHT_NOBITS:
            return 0 <= start <= self.memsz - section.size
        return 0 <= start <= self.filesz - section.size and section.offset == self.offset + start


class Symbol(NamedTuple):
    name: str
    bind: int
    type: int
    visibility: int
    shndx: int
    value: int
    size: int

    @property
    def defined(self) -> bool:
        return self.shndx != SHN_UNDEF


class Relocation(NamedTuple):
    offset: int
    type: int
    symbol: int
    addend: int


def is_elf(data: memoryview) -> bool:
    """Whether this is ELF of the one class that HIP uses."""
    return starts_with(data, MAGIC + b"\x02\x01")


class Elf:
    """A lazy view of an ELF file. Tables are parsed on first use."""

    def __init__(self, data: memoryview) -> None:
        if not is_elf(data):
            raise FormatError("not a 64-bit little-endian ELF file")
        self.data = data
        self.header = Header(*unpack(HEADER, data, 0, "the ELF header"))

    @cached_property
    def sections(self) -> list[Section]:
        header = self.header
        if not header.shoff:
            return []
        # Counts that overflow the header's 16 bits are kept in section 0.
        first = Section("", 0, *unpack(SECTION, self.data, header.shoff, "the section table"))
        count = header.shnum or first.size
        names_number = first.link if header.shstrndx == SHN_XINDEX else header.shstrndx
        rows = list(SECTION.iter_unpack(cut(self.data, header.shoff, count * SECTION.size, "the section table")))
        if names_number >= count:
            raise FormatError(f"section names are said to be in section {names_number}, but there are {count}")
        names, size = [""] * count, len(self.data)
        if names_number:
            table = bytes(self.contents(Section(".shstrtab", names_number, *rows[names_number])))
            names = c_strings(table, (row[0] for row in rows), "a section name", Tally("the sections' names", size))
        sections = [Section(names[number], number, *row) for number, row in enumerate(rows)]
        stored = (each.size for each in sections if each.type != SHT_NOBITS and each.offset + each.size <= size)
        Tally("the sections", size).add(sum(stored))
        return sections

    @property
    def names_number(self) -> int:
        """That of the section with the sections' names."""
        return self.sections[0].link if self.header.shstrndx == SHN_XINDEX else self.header.shstrndx

    @cached_property
    def segments(self) -> list[Segment]:
        return [Segment(*row) for row in self._segment_rows()]

    def segments_of(self, segment_type: int) -> list[Segment]:
        return [Segment(*row) for row in self._segment_rows() if row[0] == segment_type]

    def _segment_rows(self) -> Iterator[tuple[int, ...]]:
        size = self.header.phnum * SEGMENT.size
        return SEGMENT.iter_unpack(cut(self.data, self.header.phoff, size, "the segment table"))

    def require_whole(self) -> None:
        """Raise unless the file holds all that its tables say."""
        for section in self.sections:
            if section.type and section.size:
                self.contents(section)
        # A file of debug information alone keeps the segments of its program, but has no code.
        if any(each.type == SHT_NOBITS and each.flags & SHF_EXECINSTR for each in self.sections):
            return
        for segment in self.segments_of(PT_LOAD):
            cut(self.data, segment.offset if segment.filesz else 0, segment.filesz, "a segment")

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def section_at(self, number: int) -> Section:
        if number >= len(self.sections):
            raise FormatError(f"it refers to section {number}, but there are {len(self.sections)}")
        return self.sections[number]

    def contents(self, section: Section) -> memoryview:
        if section.type == SHT_NOBITS:
            return self.data[:0]
        return cut(self.data, section.offset, section.size, f"section {section.name!r}")

    @cached_property
    def symbols(self) -> list[Symbol]:
        """The full symbol table; empty if the file is stripped."""
        return self.symbol_table(SHT_SYMTAB)

    def symbol_table(self, section_type: int) -> list[Symbol]:
        table = next((section for section in self.sections if section.type == section_type), None)
        if table is None:
            return []
        strings, offsets = bytes(self.contents(self.section_at(table.link))), self._rows(table, _SYMBOL_NAME)
        tally = Tally("the symbols' names", len(self.data))
        names = c_strings(strings, (offset for (offset,) in offsets), "a symbol name", tally)
        symbols = [
            Symbol(name, info >> 4, info & 15, other & 3, shndx, value, size)
            for name, (_, info, other, shndx, value, size) in zip(names, self._rows(table, SYMBOL), strict=True)
        ]
        for extension in self.sections:
            if extension.type == SHT_SYMTAB_SHNDX and extension.link == table.number:
                numbers = zip(symbols, self._rows(extension, Struct("<I")), strict=False)
                return [symbol._replace(shndx=shndx) if shndx else symbol for symbol, (shndx,) in numbers]
        return symbols

    def relocations(self, table: Section) -> Iterator[Relocation]:
        return map(Relocation._make, self._rows(table, RELOCATION))

    def rows_with_offsets(self, table: Section, layout: Struct) -> Iterator[tuple[int, tuple[int, ...]]]:
        """The whole entries of a table, each with its offset in the file."""
        contents = self.contents(table)
        whole = len(contents) - len(contents) % layout.size
        offsets = range(table.offset, table.offset + whole, layout.size)
        return zip(offsets, layout.iter_unpack(contents[:whole]), strict=True)

    def _rows(self, section: Section, layout: Struct) -> Iterator[tuple[int, ...]]:
        contents = self.contents(section)
        if len(contents) % layout.size:
            raise FormatError(f"section {section.name!r} does not hold whole {layout.size}-byte entries")
        return layout.iter_unpack(contents)
