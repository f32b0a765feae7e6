"""Checks what the loader and COMGR take for granted in a code object's ELF structure.

They do not check it. Each of these, when changed in a sound program, made the runtime crash or launch nothing.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from hipcc_py.bundler.base.limits import MAX_LOADS
from hipcc_py.bundler.elf import elf

from .code_object import CodeObject
from .notes import NT_AMDGPU_METADATA

_NOTE_ALIGNMENTS = (0, 1, 4, 8)


def layout_fault(code: CodeObject) -> str | None:
    """Only the first fault, as later ones usually follow from it."""
    checks = (_header_faults(code.elf), _segment_faults(code.elf), _table_faults(code.elf), _note_faults(code))
    return next((cause for check in checks for cause in check), None)


def _header_faults(file: elf.Elf) -> Iterator[str]:
    header = file.header
    if (header.ident_version, header.version) != (1, 1):
        yield "the header names no known version of ELF"
    if (header.phnum and header.phentsize != elf.SEGMENT.size) or (
        header.shoff and header.shentsize != elf.SECTION.size
    ):
        yield "the header gives the wrong size for a table's entries"


def _segment_faults(file: elf.Elf) -> Iterator[str]:
    """The loader copies segments, and then looks in them for what the sections describe."""
    loads = file.segments_of(elf.PT_LOAD)
    if not 0 < len(loads) <= MAX_LOADS or any(each.memsz < each.filesz for each in loads):
        yield "the segments are missing or impossible"
    for section in file.sections:
        if section.flags & elf.SHF_ALLOC and section.size:
            needed = elf.PF_X if section.flags & elf.SHF_EXECINSTR else 0
            if not section.type or not any(each.holds(section) and each.flags & needed == needed for each in loads):
                yield f"section {section.name!r} is not loaded as it must be"


def _table_faults(file: elf.Elf) -> Iterator[str]:
    for table in file.sections:
        if table.type == elf.SHT_SYMTAB:
            section_names, symbol_names = file.section_at(file.names_number), file.section_at(table.link)
            if {section_names.type, symbol_names.type} != {elf.SHT_STRTAB} or symbol_names.name != ".strtab":
                yield "the names of the sections or symbols are not where the headers say"


def _note_faults(code: CodeObject) -> Iterator[str]:
    """We read notes by section, and COMGR by segment."""
    segments = code.elf.segments_of(elf.PT_NOTE)
    if any(each.align not in _NOTE_ALIGNMENTS for each in segments):
        yield "a segment of notes has an impossible alignment"
    by_segment = islice(code.notes_by_segment(), len(code.notes) + 1)
    seen, ours = (Counter((note.type, len(note.contents)) for note in notes) for notes in (by_segment, code.notes))
    if seen - ours or (seen and any(kind == NT_AMDGPU_METADATA for kind, _ in ours - seen)):
        yield "the segments and the sections hold different notes"
