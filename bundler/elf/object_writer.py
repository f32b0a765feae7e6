"""Writes relocatable ELF objects: small new ones that hold data and symbols, and changed copies of others."""

from collections.abc import Collection, Mapping, Sequence
from struct import pack
from typing import NamedTuple

from hipcc_py.bundler.base.binary import Chunks, align_up, encode, size_of
from hipcc_py.bundler.base.errors import FormatError

from . import elf

_MAX_FILE_ALIGNMENT = 4096  # linkers copy sections, so a larger alignment matters in memory alone

_NT_GNU_PROPERTY = 5
# The property that a linker keeps only if every object has it, and its bits: IBT and SHSTK; BTI, PAC and GCS.
_PROTECTIONS = {elf.EM_X86_64: (0xC0000002, 0b11), elf.EM_AARCH64: (0xC0000000, 0b111)}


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


class _FilledSection(NamedTuple):
    row: elf.Section  # its offset and size are set when the file is laid out
    contents: Chunks


class _Strings:
    def __init__(self) -> None:
        self.table = bytearray(1)

    def add(self, name: str) -> int:
        offset = len(self.table)
        self.table += encode(name) + b"\0"
        return offset


def notes_for_data(machine: int) -> list[NewSection]:
    """What a host object without code must say, or the program gets an executable stack and loses its protections."""
    notes = [NewSection(".note.GNU-stack", [])]
    if machine in _PROTECTIONS:
        name, bits = _PROTECTIONS[machine]
        value = pack("<III4x", name, 4, bits)
        note = pack("<III4s", 4, len(value), _NT_GNU_PROPERTY, b"GNU") + value
        notes.append(NewSection(".note.gnu.property", [note], elf.SHF_ALLOC, 8, elf.SHT_NOTE))
    return notes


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

    parts = [_FilledSection(elf.Section("", *[0] * 11), [])]
    for name, new in zip(names, (*sections, symtab, strtab), strict=True):
        parts.append(_new_part(new, name))
    return _lay_out(like._replace(type=elf.ET_REL, entry=0, shstrndx=count - 1), parts)


def with_sections(file: elf.Elf, sections: Sequence[NewSection]) -> Chunks:
    """A relocatable object with these sections added or, where the name exists, replaced.

    A replaced section keeps its type, flags and links. Symbols that spanned its old contents get the new size.
    """
    numbers = {section.name: section.number for section in reversed(file.sections)}
    parts = _parts(file, {numbers[new.name]: new.contents for new in sections if new.name in numbers})
    names = file.names_number
    table = bytearray(b"".join(parts[names].contents))
    for new in sections:
        if new.name in numbers:
            row, contents = parts[numbers[new.name]]
            parts[row.number] = _FilledSection(row._replace(addralign=max(row.addralign, new.alignment)), contents)
        else:
            parts.append(_new_part(new, len(table)))
            table += encode(new.name) + b"\0"
    parts[names] = _FilledSection(parts[names].row, [bytes(table)])
    return _lay_out(file.header, parts)


def with_contents(file: elf.Elf, contents: Mapping[int, Chunks], dropped: Collection[int] = ()) -> Chunks:
    """A relocatable object with new contents for the sections of these numbers, and without the dropped ones.

    A dropped section that a symbol is defined in, as after `ld -r`, stays behind with no name and no contents.
    """
    parts = _parts(file, contents)
    if not dropped:
        return _lay_out(file.header, parts)
    dropped = set(dropped)
    if file.header.shstrndx in dropped:
        raise FormatError("the table of section names is itself named as device code")
    for number in dropped:
        parts[number] = _FilledSection(parts[number].row._replace(name_offset=0), [])
    # Removing only what comes after the last section with a symbol spares renumbering the symbols.
    last = max((symbol.shndx for symbol in file.symbols if symbol.shndx < len(parts)), default=0)
    kept = [part for part in parts if part.row.number not in dropped or part.row.number <= last]
    numbers = {part.row.number: number for number, part in enumerate(kept)}
    header = file.header
    if header.shstrndx != elf.SHN_XINDEX:  # else section 0 links to the names
        header = header._replace(shstrndx=numbers[header.shstrndx])
    return _lay_out(header, [_renumbered(part, numbers) for part in kept])


def _renumbered(part: _FilledSection, numbers: Mapping[int, int]) -> _FilledSection:
    row, contents = part
    if row.type in (elf.SHT_RELA, elf.SHT_REL) or row.flags & elf.SHF_INFO_LINK:
        row = row._replace(info=numbers.get(row.info, 0))
    if row.type == elf.SHT_GROUP and row.size and not row.size % 4:
        flags, *members = memoryview(b"".join(contents)).cast("I")
        members = [numbers[member] for member in members if member in numbers]
        contents = [pack(f"<{len(members) + 1}I", flags, *members)]
    return _FilledSection(row._replace(link=numbers.get(row.link, 0)), contents)


def _new_part(new: NewSection, name_offset: int) -> _FilledSection:
    fields = (new.type, new.flags, 0, 0, 0, new.link, new.info, new.alignment, new.entsize)
    return _FilledSection(elf.Section(new.name, 0, name_offset, *fields), new.contents)


def _parts(file: elf.Elf, replaced: Mapping[int, Chunks]) -> list[_FilledSection]:
    """The file's sections, with new contents for those whose numbers are given."""
    if file.header.type != elf.ET_REL or not file.sections or not file.header.shstrndx:
        raise FormatError("not a relocatable object with named sections")
    contents = dict(replaced)
    table = next((section for section in file.sections if section.type == elf.SHT_SYMTAB), None)
    if table and replaced and table.number not in replaced:
        rows = bytearray(file.contents(table))
        for number, symbol in enumerate(file.symbols):
            if symbol.shndx in replaced and not symbol.value and 0 < symbol.size == file.sections[symbol.shndx].size:
                *fields, _ = elf.SYMBOL.unpack_from(rows, number * elf.SYMBOL.size)
                elf.SYMBOL.pack_into(rows, number * elf.SYMBOL.size, *fields, size_of(replaced[symbol.shndx]))
        contents[table.number] = [bytes(rows)]
    contents[0] = []  # its size field may hold the number of sections
    return [
        _FilledSection(row, contents[row.number] if row.number in contents else [file.contents(row)])
        for row in file.sections
    ]


def _lay_out(header: elf.Header, parts: Sequence[_FilledSection]) -> Chunks:
    overflows = len(parts) >= elf.SHN_LORESERVE  # then section 0 holds the count
    body: list[bytes | memoryview] = []
    table = [parts[0].row._replace(size=len(parts) if overflows else 0).pack()]
    end = elf.HEADER.size
    for row, contents in parts[1:]:
        start, size = align_up(end, min(row.addralign or 1, _MAX_FILE_ALIGNMENT)), size_of(contents)
        body += [bytes(start - end), *contents]
        table.append(row._replace(offset=start, size=row.size if row.type == elf.SHT_NOBITS else size).pack())
        end = start + size
    shoff = align_up(end, 8)
    count = 0 if overflows else len(parts)
    header = header._replace(phoff=0, phentsize=0, phnum=0, shoff=shoff, shentsize=elf.SECTION.size, shnum=count)
    return [elf.HEADER.pack(*header), *body, bytes(shoff - end), b"".join(table)]


def blank_header(machine: int, flags: int = 0) -> elf.Header:
    return elf.Header(elf.MAGIC, 2, 1, 1, 0, 0, elf.ET_REL, machine, 1, 0, 0, 0, flags, elf.HEADER.size, 0, 0, 0, 0, 0)
