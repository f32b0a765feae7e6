"""Puts device code into a host object that was compiled without it. `relocatable.py` reads it back."""

from hipcc_py.bundler.base.binary import Chunks
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.object_writer import with_contents


def with_device_code(host: elf.Elf, section_name: str, placeholder: bytes, device_code: memoryview) -> Chunks:
    """The object with its device code in place of the placeholder that it was compiled with."""
    holders = [section for section in host.sections if section.name == section_name]
    if not holders:  # a unit without kernels or variables
        return [host.data]
    contents = bytes(host.contents(holders[0]))
    if len(holders) > 1 or contents.rstrip(b"\0") != placeholder:
        raise FormatError(f"the source puts data of its own in section {section_name}; give that another section")
    return with_contents(host, {holders[0].number: [device_code, contents[len(placeholder) :]]})
