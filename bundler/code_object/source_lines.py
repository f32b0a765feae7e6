"""Finds where in the source a code object's functions begin, from its DWARF line table.

The table is a program for a small machine, which emits rows of address, file and line. pyelftools reads the units
and their tables of files. It would take minutes over the programs of a large library, so we run those ourselves,
and mostly need not: a function in a section of its own starts a sequence, which a search for its address finds.
"""

import io
import posixpath
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from hipcc_py.bundler.base.binary import decode

from .code_object import CodeObject

_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE, _CONST_ADD_PC, _FIXED_ADVANCE_PC = 0, 1, 2, 3, 4, 8, 9
_END_SEQUENCE, _SET_ADDRESS = 1, 2
_MOST_ENTRIES_READ = 8 << 20  # bytes of .debug_info. Beyond that, the first row of a function stands for it.
# The end of one sequence; then, in the next, any file, column and flags, and its address.
_SEQUENCE_START = re.compile(
    rb"\x00\x01\x01(?=(?:[\x04\x05][\x80-\xff]{0,4}[\x00-\x7f]|[\x06\x07\x0a]){0,6}\x00\x09\x02(.{8}))", re.DOTALL
)


def source_lines(code: CodeObject, addresses: Collection[int]) -> dict[int, tuple[str, int]]:
    """The file and line of the function at each address. Addresses that have none are left out."""
    found: dict[int, tuple[str, int]] = {}
    if addresses and code.elf.section(".debug_line"):
        # Debug information is an extra, and pyelftools meets damage with errors of every kind.
        with suppress(Exception):
            programs = list(_programs(code))
            if (entries := code.elf.section(".debug_info")) and entries.size <= _MOST_ENTRIES_READ:
                found.update(pair for program in programs for pair in program.declarations(addresses))
            quick = ((program, program.first_rows(addresses)) for program in programs)
            thorough = ((program, program.rows()) for program in programs)
            for program, rows in chain(quick, thorough) if len(found) < len(addresses) else ():
                for address, file, line in rows:
                    if line and address in addresses and address not in found:
                        found[address] = program.file_name(file), line
                        if len(found) == len(addresses):
                            return found
    return found


def _programs(code: CodeObject) -> Iterator["_Program"]:
    from elftools.elf.elffile import ELFFile

    reader: Any = ELFFile
    dwarf = reader(io.BytesIO(code.elf.data)).get_dwarf_info(relocate_dwarf_sections=False)
    for unit in dwarf.iter_CUs():
        if program := dwarf.line_program_for_CU(unit):
            folder = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
            program.stream.seek(program.program_start_offset)
            opcodes = program.stream.read(program.program_end_offset - program.program_start_offset)
            yield _Program(unit, program.header, opcodes, folder.value if folder else b"")


class _Program:
    def __init__(self, unit: Any, header: Any, opcodes: bytes, working_folder: bytes) -> None:
        self._unit = unit
        self._header, self._opcodes, self._working_folder = header, opcodes, working_folder

    def file_name(self, number: int) -> str:
        header = self._header
        first = 0 if header.version >= 5 else 1  # before DWARF 5, number 0 stood for the unit's own file and folder
        file = header.file_entry[number - first]
        folder = header.include_directory[file.dir_index - first] if file.dir_index >= first else b""
        return decode(posixpath.normpath(posixpath.join(self._working_folder, folder, file.name)))

    def declarations(self, addresses: Collection[int]) -> Iterator[tuple[int, tuple[str, int]]]:
        """Where the functions at these addresses are declared. A first row may be that of something inlined."""
        for entry in self._unit.iter_DIEs():
            if entry.tag != "DW_TAG_subprogram" or "DW_AT_low_pc" not in entry.attributes:
                continue
            fields = dict(entry.attributes)
            for link in {"DW_AT_specification", "DW_AT_abstract_origin"}.intersection(fields):
                fields = {**entry.get_DIE_from_attribute(link).attributes, **fields}
            if fields["DW_AT_low_pc"].value in addresses and {"DW_AT_decl_file", "DW_AT_decl_line"} <= fields.keys():
                file = self.file_name(fields["DW_AT_decl_file"].value)
                yield fields["DW_AT_low_pc"].value, (file, fields["DW_AT_decl_line"].value)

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
                address += _leb128(stream) * step
            elif opcode == _ADVANCE_LINE:
                line += _leb128(stream, signed=True)
            elif opcode == _SET_FILE:
                file = _leb128(stream)
            elif opcode == _CONST_ADD_PC:
                address += (255 - base) // line_range * step
            elif opcode == _FIXED_ADVANCE_PC:
                address += int.from_bytes(bytes(islice(stream, 2)), "little")
            elif opcode == _EXTENDED:
                kind, *operand = islice(stream, _leb128(stream))
                if kind == _SET_ADDRESS:
                    address = int.from_bytes(operand, "little")
                elif kind == _END_SEQUENCE:
                    address, file, line = 0, 1, 1
            else:
                for _ in range(header.standard_opcode_lengths[opcode - 1]):
                    _leb128(stream)


def _leb128(stream: Iterator[int], signed: bool = False) -> int:
    value = shift = 0
    for byte in stream:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80 or shift > 64:
            return value - (1 << shift) if signed and byte & 0x40 else value
    return value
