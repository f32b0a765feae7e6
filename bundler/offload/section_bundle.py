"""Reads and writes the bundle of an `-fgpu-rdc` object: one ELF section per entry, named by the magic and the ID.

The host's entry is the object itself, so its section holds one zero. Linkers leave all these sections out.
"""

from collections.abc import Sequence

from hipcc_py.bundler.base.binary import Chunks, decode
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.object_writer import NewSection, with_contents, with_sections

from . import bundle
from .bundle import Entry

PREFIX = decode(bundle.MAGIC)


def entry_sections(file: elf.Elf) -> list[elf.Section]:
    return [section for section in file.sections if section.name.startswith(PREFIX)]


def read_entries(file: elf.Elf) -> list[Entry]:
    return [Entry(section.name.removeprefix(PREFIX), file.contents(section)) for section in entry_sections(file)]


def with_entries(host: elf.Elf, entries: Sequence[Entry]) -> Chunks:
    sections = [
        NewSection(PREFIX + entry.id, [b"\0" if entry.kind == "host" else entry.payload], elf.SHF_EXCLUDE)
        for entry in entries
    ]
    return with_sections(host, sections)


def without_entries(file: elf.Elf) -> memoryview:
    numbers = [section.number for section in entry_sections(file)]
    return memoryview(b"".join(with_contents(file, {}, numbers))) if numbers else file.data
