"""Putting device code into a host object. `relocatable.py` reads it back."""

from collections.abc import Sequence

from hipcc_py.bundler import bundle, elf
from hipcc_py.bundler.binary import decode
from hipcc_py.bundler.bundle import Entry
from hipcc_py.bundler.elf_writer import Chunks, NewSection, with_contents, with_sections
from hipcc_py.bundler.errors import FormatError

from .relocatable import FAT_BINARY_SECTION


def with_unlinked_code(host: elf.Elf, entries: Sequence[Entry]) -> Chunks:
    """An `-fgpu-rdc` object: one section per entry. The host's holds one zero, as the host's code is the file."""
    payloads: list[bytes | memoryview] = [b"\0" if entry.kind == "host" else entry.payload for entry in entries]
    names = (decode(bundle.MAGIC) + entry.id for entry in entries)
    sections = [NewSection(name, [data], elf.SHF_EXCLUDE) for name, data in zip(names, payloads, strict=True)]
    return with_sections(host, sections)


def with_fat_binary(host: elf.Elf, placeholder: bytes, fat_binary: memoryview) -> Chunks:
    """The object with its fat binary in place of the placeholder that it was compiled with."""
    holders = [section for section in host.sections if section.name == FAT_BINARY_SECTION]
    if not holders:  # a unit without kernels or variables
        return [host.data]
    contents = bytes(host.contents(holders[0]))
    if len(holders) > 1 or contents.rstrip(b"\0") != placeholder:
        raise FormatError(f"the source puts data of its own in section {FAT_BINARY_SECTION}; give that another section")
    return with_contents(host, {holders[0].number: [fat_binary, contents[len(placeholder) :]]})
