"""Putting a fat binary into a host object that was compiled without it. `relocatable.py` reads it back."""

from hipcc_py.bundler import elf
from hipcc_py.bundler.binary import Chunks
from hipcc_py.bundler.elf_writer import with_contents
from hipcc_py.bundler.errors import FormatError

from .relocatable import FAT_BINARY_SECTION


def with_fat_binary(host: elf.Elf, placeholder: bytes, fat_binary: memoryview) -> Chunks:
    """The object with its fat binary in place of the placeholder that it was compiled with."""
    holders = [section for section in host.sections if section.name == FAT_BINARY_SECTION]
    if not holders:  # a unit without kernels or variables
        return [host.data]
    contents = bytes(host.contents(holders[0]))
    if len(holders) > 1 or contents.rstrip(b"\0") != placeholder:
        raise FormatError(f"the source puts data of its own in section {FAT_BINARY_SECTION}; give that another section")
    return with_contents(host, {holders[0].number: [fat_binary, contents[len(placeholder) :]]})
