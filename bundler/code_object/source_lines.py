"""Finds where in the source a code object's functions begin, from its DWARF.

With -g, a function's entry has the line that declares it. With -gline-tables-only it has none, and the first row of the
line table stands for it, unless that row is of inlined code: then the function's own line is that of the call.

pyelftools reads the units, their tables of files and single entries. It would take minutes over all the entries and
line programs of a large library, so we step through those ourselves. A line program mostly need not be run: a function
in a section of its own starts a sequence, which a search for its address finds.
"""

import io
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from hipcc_py.bundler.base.binary import decode, leb128

from .code_object import CodeObject
from .debug_entries import function_entries, starts_at

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 0, 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_MOST_ENTRIES_READ = 64 << 20  # bytes of .debug_info. Beyond that, the first row of a function stands for it.
# The end of one sequence; then, in the next, any file, column and flags, and its address.
_SEQUENCE_START = re.compile(
    rb"\x00\x01\x01(?=(?:[\x04\x05][\x80-\xff]{0,4}[\x00-\x7f]|[\x06\x07\x0a]){0,6}\x00\x09\x02(.{8}))", re.DOTALL
)

_Place = tuple[str, int]


def source_lines(code: CodeObject, addresses: Collection[int]) -> dict[int, tuple[str, int]]:
    """The file and line of the function at each address. Addresses that have none are left out."""
    found: dict[int, tuple[str, int]] = {}
    if addresses and code.elf.section(".debug_line"):
        # Debug information is an extra, and pyelftools meets damage with errors of every kind.
        with suppress(Exception):
            programs = list(_programs(code))
            if (entries := code.elf.section(".debug_info")) and entries.size <= _MOST_ENTRIES_READ:
                _gather(found, (pair for each in programs for pair in each.declarations(addresses)), addresses)
            quick = (pair for each in programs for pair in each.located(each.first_rows(addresses), addresses))
            thorough = (pair for each in programs for pair in each.located(each.rows(), addresses))
            _gather(found, chain(quick, thorough), addresses)
    return found


def _gather(found: dict[int, _Place], pairs: Iterator[tuple[int, _Place]], addresses: Collection[int]) -> None:
    """Reads no further than it takes to have a place for each address."""
    while len(found) < len(addresses) and (pair := next(pairs, None)):
        found.setdefault(*pair)


def _programs(code: CodeObject) -> Iterator["_LineProgram"]:
    from elftools.elf.elffile import ELFFile

    reader: Any = ELFFile
    dwarf = reader(io.BytesIO(code.elf.data)).get_dwarf_info(relocate_dwarf_sections=False)
    for unit in dwarf.iter_CUs():
        if program := dwarf.line_program_for_CU(unit):
            folder = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
            program.stream.seek(program.program_start_offset)
            opcodes = program.stream.read(program.program_end_offset - program.program_start_offset)
            yield _LineProgram(unit, program.header, opcodes, folder.value if folder else b"")


class _LineProgram:
    def __init__(self, unit: Any, header: Any, opcodes: bytes, working_folder: bytes) -> None:
        self._unit = unit
        self._header, self._opcodes, self._working_folder = header, opcodes, working_folder

    def file_name(self, number: int) -> str:
        header = self._header
        first = 0 if header.version >= 5 else 1  # before DWARF 5, number 0 stood for the unit's own file and folder
        file = header.file_entry[number - first]
        folder = header.include_directory[file.dir_index - first] if file.dir_index >= first else b""
        return decode(posixpath.normpath(posixpath.join(self._working_folder, folder, file.name)))

    def declarations(self, addresses: Collection[int]) -> Iterator[tuple[int, _Place]]:
        """What the entries say of the functions at these addresses."""
        for entry, inlined in function_entries(self._unit):
            address = entry.attributes["DW_AT_low_pc"].value
            if address in addresses and (place := _declaration(entry) or _first_call(inlined, address)):
                yield address, (self.file_name(place[0]), place[1])

    def located(self, rows: Iterator[tuple[int, int, int]], addresses: Collection[int]) -> Iterator[tuple[int, _Place]]:
        return (
            (address, (self.file_name(file), line)) for address, file, line in rows if line and address in addresses
        )

    def first_rows(self, addresses: Collection[int]) -> Iterator[tuple[int, int, int]]:
        """The first row of the program, and of each sequence that starts at one of these addresses."""
        yield from islice(self.rows(), 1)
        for start in _SEQUENCE_START.finditer(self._opcodes):
            if int.from_bytes(start[1], "little") in addresses:
                yield from islice(self.rows(start.end()), 1)

    def rows(self, start: int = 0) -> Iterator[tuple[int, int, int]]:
        """Each row's address, file number and line, from the start of a sequence on."""
        header, stream = self._header, iter(memoryview(self._opcodes)[start:])
        base, step = header.opcode_base, header.minimum_instruction_length
        line_base, line_range = header.line_base, header.line_range
        address, file, line = 0, 1, 1
        for opcode in stream:
            if opcode >= base:
                address += (opcode - base) // line_range * step
                line += line_base + (opcode - base) % line_range
                yield address, file, line
            elif opcode == _COPY:
                yield address, file, line
            elif opcode == _ADVANCE_PC:
                address += leb128(stream) * step
            elif opcode == _ADVANCE_LINE:
                line += leb128(stream, signed=True)
            elif opcode == _SET_FILE:
                file = leb128(stream)
            elif opcode == _CONST_ADD_PC:
                address += (255 - base) // line_range * step
            elif opcode == _FIXED_ADVANCE_PC:
                address += int.from_bytes(bytes(islice(stream, 2)), "little")
            elif opcode == _EXTENDED:
                kind, *operand = islice(stream, leb128(stream))
                if kind == _SET_ADDRESS:
                    address = int.from_bytes(operand, "little")
                elif kind == _END_SEQUENCE:
                    address, file, line = 0, 1, 1
            else:
                for _ in range(header.standard_opcode_lengths[opcode - 1]):
                    leb128(stream)


def _declaration(entry: Any) -> tuple[int, int] | None:
    """The number of its file, and its line."""
    fields = dict(entry.attributes)
    for link in ("DW_AT_abstract_origin", "DW_AT_specification"):  # the first may lead to the second
        if link in entry.attributes:
            entry = entry.get_DIE_from_attribute(link)
            fields = {**entry.attributes, **fields}
    if "DW_AT_decl_file" in fields and "DW_AT_decl_line" in fields:
        return fields["DW_AT_decl_file"].value, fields["DW_AT_decl_line"].value
    return None


def _first_call(inlined: Iterator[Any], address: int) -> tuple[int, int] | None:
    """The first line that calls something inlined, if the function at `address` starts with inlined code."""
    calls = [each for each in inlined if "DW_AT_call_line" in each.attributes]
    places = [(each.attributes["DW_AT_call_file"].value, each.attributes["DW_AT_call_line"].value) for each in calls]
    for call, (file, _) in zip(calls, places, strict=True):
        if starts_at(call, address):
            return min((each for each in places if each[0] == file and each[1]), default=None)
    return None
