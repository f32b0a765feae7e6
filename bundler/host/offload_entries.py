"""Reads what code from the new offload driver registers: a table of records, which one loop walks at start-up.

An `-fgpu-rdc` object has no constructor. Each kernel and variable has a record in one section, under the weak symbol
`.offloading.entry.<device name>`, and the link must add the code that registers them.

| LLVM       | section                | record                                                                |
|------------|------------------------|-----------------------------------------------------------------------|
| up to 19   | hip_offloading_entries | address, name, u64 size, u32 flags, u32 data                          |
| from 20 on | llvm_offload_entries   | u64 0, u16 version, u16 kind, u32 flags, address, name, u64 size, ... |
"""

from collections.abc import Iterator
from functools import cache
from struct import Struct
from typing import TYPE_CHECKING, NamedTuple

from hipcc_py.bundler.base.binary import c_string, unpack
from hipcc_py.bundler.base.limits import Tally
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.offload.offload_binary import HIP_KINDS

from .registrations import Registration
from .relocatable import Relocatable

if TYPE_CHECKING:
    from hipcc_py.bundler.elf.image import Image
    from hipcc_py.bundler.windows.coff import Program

ENTRY_PREFIX = ".offloading.entry."
OLD_SECTION, SECTION = "hip_offloading_entries", "llvm_offload_entries"
LAST_LLVM_WITH_OLD_RECORDS = 19

_LAYOUTS = {OLD_SECTION: Struct("<16xQI4x"), SECTION: Struct("<10xHI16xQ16x")}
_NAME_FIELDS = {OLD_SECTION: 8, SECTION: 24}
_VARIABLE_KINDS, _TEXTURE_KINDS, _EXTERN = 7, (2, 3), 8


class _OffloadEntry(NamedTuple):
    size: int
    flags: int

    @property
    def kind(self) -> str:
        if self.flags & _VARIABLE_KINDS in _TEXTURE_KINDS:
            return "texture"
        return "variable" if self.size or self.flags & _VARIABLE_KINDS else "kernel"


def table_entries(contents: Relocatable) -> list[Registration]:
    """What in an object awaits registration. Upstream's `-r` renames the section of records that it has dealt with."""
    if contents.elf is None:
        defined = contents.host_symbols.defined if _is_hip_bitcode(contents) else ()
        names = sorted(name for name in defined if name.startswith(ENTRY_PREFIX))
        return [Registration(name.removeprefix(ENTRY_PREFIX), "symbol") for name in names]
    return _entries_in(contents.elf, [section for section in contents.elf.sections if section.name in _LAYOUTS])


def registered_by_object_table(file: elf.Elf) -> list[Registration]:
    """What an object registers that has had its device link."""
    return _entries_in(file, _tables(file))


def _entries_in(file: elf.Elf, sections: list[elf.Section]) -> list[Registration]:
    if not sections:
        return []
    tables = {section.number: section for section in sections}
    symbols = (symbol for symbol in file.symbols if symbol.name.startswith(ENTRY_PREFIX))
    return [
        Registration(symbol.name.removeprefix(ENTRY_PREFIX), record.kind)
        for symbol in symbols
        if symbol.shndx in tables and (record := _read_record(file, tables[symbol.shndx], symbol.value))
    ]


def _tables(file: elf.Elf) -> list[elf.Section]:
    """With those that upstream's `-r` has renamed."""
    return [section for section in file.sections if section.name.startswith((OLD_SECTION, SECTION))]


def _first_name(table: elf.Section) -> str:
    return OLD_SECTION if table.name.startswith(OLD_SECTION) else SECTION


def unreachable_records(contents: Relocatable) -> Iterator[str]:
    """The names in an object's records that have lost their global symbol, by which a link lists them."""
    if (file := contents.elf) is None or not any(map(file.section, _LAYOUTS)):
        return
    reachable = contents.host_symbols.defined
    for table in file.sections:
        if table.type == elf.SHT_RELA and (records := file.section_at(table.info)).name in _LAYOUTS:
            yield from (name for name in _record_names(file, records, table) if ENTRY_PREFIX + name not in reachable)


def _record_names(file: elf.Elf, records: elf.Section, relocations: elf.Section) -> Iterator[str]:
    strings = cache(lambda number: bytes(file.contents(file.section_at(number))))
    tally = Tally("the records' names", len(file.data))
    for each in file.relocations(relocations):
        start = each.offset - _NAME_FIELDS[records.name]
        is_name = start % _LAYOUTS[records.name].size == 0 and each.symbol < len(file.symbols)
        if is_name and _read_record(file, records, start):
            symbol = file.symbols[each.symbol]
            tally.add(len(name := c_string(strings(symbol.shndx), symbol.value + each.addend, "a record's name")))
            yield name


def registered_by_table(image: "Image") -> Iterator[Registration]:
    """What a linked file registers."""
    records = {}  # by the address of their pointer to the name
    for table in _tables(image.elf):
        for start, _ in image.elf.rows_with_offsets(table, _LAYOUTS[_first_name(table)]):
            if (record := _read_record(image.elf, table, start - table.offset)) and not record.flags & _EXTERN:
                records[table.addr + start - table.offset + _NAME_FIELDS[_first_name(table)]] = record
    for field, pointer in image.pointers(records).items():
        if pointer.address and (name := image.string_at(pointer.address)):
            yield Registration(name, records[field].kind)


def registered_by_windows_table(program: "Program") -> Iterator[Registration]:
    for name, layout in _LAYOUTS.items():
        for table in program.named(name):
            rows = program.at(table.address, table.size)
            for start in range(0, len(rows) - layout.size + 1, layout.size):
                record, pointer = _record_in(name, rows, start), rows[start + _NAME_FIELDS[name] :][:8]
                text = program.string_at(int.from_bytes(pointer, "little"))
                if text and record and not record.flags & _EXTERN:
                    yield Registration(text, record.kind)


def _is_hip_bitcode(contents: Relocatable) -> bool:
    if contents.offload_images:
        return any(image.is_hip for image in contents.offload_images)
    symbols = contents.host_symbols  # as after --cuda-host-only
    return "__hipRegisterFatBinary" not in symbols.undefined and any(
        "__device_stub__" in each for each in symbols.defined
    )


def _read_record(file: elf.Elf, table: elf.Section, offset: int) -> _OffloadEntry | None:
    return _record_in(_first_name(table), file.contents(table), offset)


def _record_in(section: str, contents: memoryview, offset: int) -> _OffloadEntry | None:
    """None for one of OpenMP's, which share the newer section."""
    fields = unpack(_LAYOUTS[section], contents, offset, "an offloading entry")
    if section == OLD_SECTION:
        return _OffloadEntry(*fields)
    kind, flags, size = fields
    return _OffloadEntry(size, flags) if kind in HIP_KINDS else None
