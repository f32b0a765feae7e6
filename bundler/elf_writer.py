"""Writing small relocatable ELF objects that hold data and symbols but no code."""

from collections.abc import Sequence
from typing import NamedTuple

from . import elf
from .binary import align_up, encode

Chunks = Sequence[bytes | memoryview]  # a file's contents in pieces, so that large payloads are never copied


class NewSection(NamedTuple):
    name: str
    contents: Chunks
    flags: int = 0
    alignment: int = 1
    type: int = elf.SHT_PROGBITS
    link: int = 0
    info: int = 0
    entsize: int = 0


class NewSymbol(NamedTuple):
    """A global symbol that spans a whole section or, without one, is undefined."""

    name: str
    section: str | None
    visibility: int = elf.STV_DEFAULT
    bind: int = elf.STB_GLOBAL


class _Strings:
    def __init__(self) -> None:
        self.table = bytearray(1)

    def add(self, name: str) -> int:
        offset = len(self.table)
        self.table += encode(name) + b"\0"
        return offset


def size_of(chunks: Chunks) -> int:
    return sum(map(len, chunks))


def write_object(like: elf.Header, sections: Sequence[NewSection], symbols: Sequence[NewSymbol]) -> Chunks:
    """An object for the machine and ABI that `like` names."""
    strings = _Strings()
    places = {section.name: (number, size_of(section.contents)) for number, section in enumerate(sections, 1)}
    rows = [bytes(elf.SYMBOL.size)]
    for symbol in symbols:
        number, size = (elf.SHN_UNDEF, 0) if symbol.section is None else places[symbol.section]
        info = symbol.bind << 4 | (elf.STT_OBJECT if number else 0)
        rows.append(elf.SYMBOL.pack(strings.add(symbol.name), info, symbol.visibility, number, 0, size))

    count = len(sections) + 3
    names = [strings.add(name) for name in (*(section.name for section in sections), ".symtab", ".strtab")]
    symtab = NewSection(".symtab", rows, 0, 8, elf.SHT_SYMTAB, link=count - 1, info=1, entsize=elf.SYMBOL.size)
    strtab = NewSection(".strtab", [bytes(strings.table)], type=elf.SHT_STRTAB)

    body: list[bytes | memoryview] = []
    table = [bytes(elf.SECTION.size)]
    end = elf.HEADER.size
    for name, new in zip(names, (*sections, symtab, strtab), strict=True):
        start, size = align_up(end, new.alignment), size_of(new.contents)
        body += [bytes(start - end), *new.contents]
        row = (name, new.type, new.flags, 0, start, size, new.link, new.info, new.alignment, new.entsize)
        table.append(elf.SECTION.pack(*row))
        end = start + size
    shoff = align_up(end, 8)
    header = like._replace(
        type=elf.ET_REL,
        entry=0,
        phoff=0,
        phentsize=0,
        phnum=0,
        shoff=shoff,
        shentsize=elf.SECTION.size,
        shnum=count,
        shstrndx=count - 1,
    )
    return [elf.HEADER.pack(*header), *body, bytes(shoff - end), *table]


def blank_header(machine: int, flags: int = 0) -> elf.Header:
    return elf.Header(elf.MAGIC, 2, 1, 1, 0, 0, elf.ET_REL, machine, 1, 0, 0, 0, flags, elf.HEADER.size, 0, 0, 0, 0, 0)
