"""Removes or renames sections of a linked file. What is loaded stays where it is."""

from collections.abc import Mapping
from typing import BinaryIO

from hipcc_py.bundler.base.binary import align_up, encode
from hipcc_py.bundler.base.errors import FormatError

from . import elf

_SHN_ABS = 0xFFF1


def without_debug(file: elf.Elf) -> memoryview:
    if file.header.type == elf.ET_REL or not 0 < len(file.sections) < elf.SHN_LORESERVE:
        raise FormatError("only a linked code object can be stripped; compile it without -g")
    kept = [each for each in file.sections if not each.is_debug or each.number in (0, file.names_number)]
    numbers = {each.number: number for number, each in enumerate(kept)}
    ends = (each.offset + each.filesz for each in file.segments)
    loaded = max(elf.HEADER.size, file.header.phoff + len(file.segments) * elf.SEGMENT.size, *ends)
    image, rows = bytearray(file.data[:loaded]), []
    for section in kept:
        contents = bytes(file.contents(section))
        if section.type in (elf.SHT_SYMTAB, elf.SHT_DYNSYM):
            contents = b"".join(_renumbered(row, numbers) for _, row in file.rows_with_offsets(section, elf.SYMBOL))
        if section.offset + len(contents) > loaded:
            image += bytes(align_up(len(image), 8) - len(image))
            section = section._replace(offset=len(image))
        image[section.offset : section.offset + len(contents)] = contents
        info = numbers.get(section.info, 0) if section.flags & elf.SHF_INFO_LINK else section.info
        rows.append(section._replace(link=numbers.get(section.link, 0), info=info).pack())
    image += bytes(align_up(len(image), 8) - len(image))
    header = file.header._replace(shoff=len(image), shnum=len(rows), shstrndx=numbers[file.names_number])
    elf.HEADER.pack_into(image, 0, *header)
    return memoryview(image + b"".join(rows))


def _renumbered(symbol: tuple[int, ...], numbers: Mapping[int, int]) -> bytes:
    name, info, other, number, value, size = symbol
    number = number if number >= elf.SHN_LORESERVE else numbers.get(number, _SHN_ABS)
    return elf.SYMBOL.pack(name, info, other, number, value, size)


def rename_sections(output: BinaryIO, file: elf.Elf, names: Mapping[str, str]) -> None:
    """`output` is `file`, open for writing. It gets a new table of names at its end."""
    holder = file.sections[file.names_number]
    table, rows = bytearray(file.contents(holder)), []
    for section in file.sections:
        if section.name in names:
            rows.append(section._replace(name_offset=len(table)))
            table += encode(names[section.name]) + b"\0"
    rows.append(holder._replace(offset=output.seek(len(file.data)), size=len(table)))
    output.write(table)
    for row in rows:
        output.seek(file.header.shoff + row.number * elf.SECTION.size)
        output.write(row.pack())
    output.flush()
