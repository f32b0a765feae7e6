"""Where in the source a code object's functions begin, from its DWARF line table."""

import io
import posixpath
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from .binary import decode
from .code_object import CodeObject


def source_lines(code: CodeObject, addresses: Collection[int]) -> dict[int, tuple[str, int]]:
    """The file and line of the first row at each address. Addresses that have none are left out."""
    found: dict[int, tuple[str, int]] = {}
    if addresses and code.elf.section(".debug_line"):
        # Debug information is an extra, and pyelftools meets damage with errors of every kind.
        with suppress(Exception):
            for address, file, line in _rows(code, addresses):
                found.setdefault(address, (file, line))
                if len(found) == len(addresses):
                    break
    return found


def _rows(code: CodeObject, addresses: Collection[int]) -> Iterator[tuple[int, str, int]]:
    from elftools.elf.elffile import ELFFile

    reader: Any = ELFFile
    dwarf = reader(io.BytesIO(code.elf.data)).get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)
    for unit in dwarf.iter_CUs():
        if program := dwarf.line_program_for_CU(unit):
            folder = unit.get_top_DIE().attributes.get("DW_AT_comp_dir")
            for row in (entry.state for entry in program.get_entries()):
                if row and row.address in addresses and row.line and not row.end_sequence:
                    yield row.address, _file_name(program.header, row.file, folder.value if folder else b""), row.line


def _file_name(header: Any, number: int, working_folder: bytes) -> str:
    first = 0 if header.version >= 5 else 1  # before DWARF 5, number 0 stood for the unit's own file and folder
    file = header.file_entry[number - first]
    folder = header.include_directory[file.dir_index - first] if file.dir_index >= first else b""
    return decode(posixpath.normpath(posixpath.join(working_folder, folder, file.name)))
