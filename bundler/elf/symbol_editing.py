"""Makes small changes to the symbols of a relocatable ELF object. No symbol or section changes its number."""

from collections.abc import Collection, Mapping, Sequence

from hipcc_py.bundler.base.binary import Chunks, encode
from hipcc_py.bundler.base.errors import FormatError

from . import elf
from .object_writer import with_contents


def with_symbols(file: elf.Elf, added: Sequence[elf.Symbol], taken_over: Mapping[int, str]) -> Chunks:
    """A copy with more global symbols. Relocations against the symbol numbers in `taken_over` use the one named."""
    table = _symbol_table(file)
    names, rows, far_sections = bytearray(file.contents(file.section_at(table.link))), bytearray(), bytearray()
    for symbol in added:
        is_far = symbol.shndx >= elf.SHN_LORESERVE and symbol.shndx != elf.SHN_COMMON
        place = (elf.SHN_XINDEX if is_far else symbol.shndx, symbol.value, symbol.size)
        rows += elf.SYMBOL.pack(len(names), symbol.bind << 4 | symbol.type, symbol.visibility, *place)
        far_sections += (symbol.shndx if is_far else 0).to_bytes(4, "little")
        names += encode(symbol.name) + b"\0"

    numbers = {symbol.name: number for number, symbol in enumerate(added, len(file.symbols))}
    moved = {old: numbers[name] for old, name in taken_over.items()}
    changed: dict[int, Chunks] = {table.link: [bytes(names)], table.number: [file.contents(table), bytes(rows)]}
    for section in file.sections:
        if section.type == elf.SHT_SYMTAB_SHNDX:
            changed[section.number] = [file.contents(section), bytes(far_sections)]
        elif section.type == elf.SHT_RELA and file.section_at(section.info).flags & elf.SHF_ALLOC:
            relocations = elf.RELOCATION.iter_unpack(file.contents(section))
            packed = (elf.RELOCATION.pack(at, kind, moved.get(n, n), addend) for at, kind, n, addend in relocations)
            changed[section.number] = [b"".join(packed)]
    return with_contents(file, changed)


def with_definitions_changed(
    file: elf.Elf, weakened: Collection[str], renamed: Mapping[str, str], withdrawn: Collection[str] = ()
) -> Chunks:
    """A copy in which some global definitions are weak, some have new names and are hidden, and some are undefined."""
    table = _symbol_table(file)
    names, rows = bytearray(file.contents(file.section_at(table.link))), bytearray(file.contents(table))
    for number, symbol in enumerate(file.symbols):
        if symbol.bind == elf.STB_LOCAL or not symbol.defined or symbol.shndx == elf.SHN_COMMON:
            continue
        name, info, visibility, *place = elf.SYMBOL.unpack_from(rows, number * elf.SYMBOL.size)
        if symbol.name in renamed:
            name, visibility = len(names), elf.STV_HIDDEN
            names += encode(renamed[symbol.name]) + b"\0"
        elif symbol.name in withdrawn:
            info, place = elf.STB_GLOBAL << 4 | symbol.type, [elf.SHN_UNDEF, 0, 0]
        elif symbol.name in weakened and symbol.bind == elf.STB_GLOBAL:
            info = elf.STB_WEAK << 4 | symbol.type
        elf.SYMBOL.pack_into(rows, number * elf.SYMBOL.size, name, info, visibility, *place)
    return with_contents(file, {table.link: [bytes(names)], table.number: [bytes(rows)]})


def _symbol_table(file: elf.Elf) -> elf.Section:
    for section in file.sections:
        if section.type == elf.SHT_SYMTAB:
            return section
    raise FormatError("it has no symbol table")
