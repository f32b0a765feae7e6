"""Reads the records through which a linked file hands its bundles to the runtime.

    u32 magic, u32 version, pointer to the bundle, u64 unused

A constructor passes one to `__hipRegisterFatBinary`. The runtime follows the pointer and knows nothing of sections.
Without `-fgpu-rdc` each translation unit has a wrapper and a bundle; with it, all wrappers share one bundle.
"""

import re
from collections.abc import Iterator, Sequence
from struct import Struct
from typing import TYPE_CHECKING, NamedTuple

from hipcc_py.bundler.base.binary import cut, skip_zeros, unpack
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import WORD, Image, Pointer

from .relocatable import FAT_BINARY_SECTION

if TYPE_CHECKING:
    from hipcc_py.bundler.windows.coff import Program

SECTION = ".hipFatBinSegment"
HIP_MAGIC, KPACK_MAGIC = b"FPIH", b"HIPK"
VERSION = 1

_START = Struct("<4sI")
_SIZE, _ALIGNMENT = 24, 8
POINTER_OFFSET = _START.size
BLANK = _START.pack(HIP_MAGIC, VERSION).ljust(_SIZE, b"\0")  # for a relocation to fill in
_SIGNATURE = re.compile(b"(?:%s|%s)\x01\0\0\0" % (HIP_MAGIC, KPACK_MAGIC))


class Wrapper(NamedTuple):
    address: int
    magic: bytes
    version: int
    pointer: Pointer  # to the bundle, and where that pointer is stored
    bundle_offset: int | None  # in the file; None if the pointer leads out of it

    @property
    def is_valid(self) -> bool:
        return _is_valid(self.magic, self.version)


def read_wrappers(image: Image) -> list[Wrapper]:
    section = image.elf.section(SECTION)
    addresses = [section.addr + row for row in _rows(image.elf.contents(section))] if section else _search(image)
    pointers = image.pointers([address + POINTER_OFFSET for address in addresses])
    wrappers = []
    for address in addresses:
        if pointer := pointers.get(address + POINTER_OFFSET):
            magic, version = unpack(_START, image.data, pointer.offset - POINTER_OFFSET, "a fat binary's wrapper")
            offset = image.offset_of(pointer.address) if pointer.address else None
            if section or offset is not None:  # what a search finds may be any data
                wrappers.append(Wrapper(address, magic, version, pointer, offset))
    return wrappers


def read_windows_wrappers(program: "Program") -> list[Wrapper]:
    wrappers = []
    for section in program.named(SECTION):
        contents = program.data[section.offset : section.offset + section.size]
        for row in _rows(contents):
            magic, version = _START.unpack_from(contents, row)
            (address,) = WORD.unpack_from(contents, row + POINTER_OFFSET)
            pointer = Pointer(address, section.offset + row + POINTER_OFFSET)
            wrappers.append(Wrapper(section.address + row, magic, version, pointer, program.offset_of(address)))
    return wrappers


def faults_in_object(file: elf.Elf) -> Iterator[str]:
    if (section := file.section(SECTION)) and file.header.type == elf.ET_REL:
        holders = [file.contents(each) for each in file.sections if each.name == FAT_BINARY_SECTION]
        yield from faults_in_sections(file.contents(section), holders)


def faults_in_sections(wrappers: memoryview, holders: Sequence[memoryview]) -> Iterator[str]:
    """What can be told of a relocatable object's wrappers, before a link fills in their pointers."""
    if not wrappers:
        return
    rows = _rows(wrappers)
    if not rows or not all(_is_valid(*_START.unpack_from(wrappers, row)) for row in rows):
        yield "the runtime refuses its wrapper: wrong magic or version"
    if any(skip_zeros(each, 0) == len(each) for each in holders):
        yield f"its section {FAT_BINARY_SECTION} holds no bundle"


def _rows(section: memoryview) -> list[int]:
    """The offset of each wrapper. AddressSanitizer leaves zeros between them."""
    rows, end = [], 0
    while (start := skip_zeros(section, end) // _ALIGNMENT * _ALIGNMENT) + _SIZE <= len(section):
        rows.append(start)
        end = start + _SIZE
    return rows


def _is_valid(magic: bytes, version: int) -> bool:
    return magic in (HIP_MAGIC, KPACK_MAGIC) and version == VERSION


def _search(image: Image) -> list[int]:
    """For a file whose section headers are gone, or whose linker script merged the section into another."""
    if image.dynamic and not any("amdhip64" in name for name in image.needed):
        return []
    return [
        segment.vaddr + match.start()
        for segment in image.loads
        if segment.flags & elf.PF_W
        for match in _SIGNATURE.finditer(cut(image.data, segment.offset, segment.filesz, "a segment"))
        if (segment.vaddr + match.start()) % _ALIGNMENT == 0
    ]


def bundle_index(data: memoryview, wrapper: Wrapper) -> int:
    """The last field: which of the file's bundles in a kpack archive is meant, and otherwise 0."""
    return int.from_bytes(data[wrapper.pointer.offset + WORD.size :][: WORD.size], "little")
