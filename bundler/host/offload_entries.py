"""What a program of the new offload driver registers: a table, which one loop walks at start-up.

LLVM 19, `hip_offloading_entries`:  address, name, u64 size, u32 flags, u32 data
later,   `llvm_offload_entries`:    u64 0, u16 version, u16 language, u32 flags, address, name, u64 size, ...
"""

from collections.abc import Iterator
from struct import Struct

from hipcc_py.bundler.offload_binary import HIP_KINDS

from .image import Image
from .registrations import Registration

_OLD, _NEW = Struct("<16xQI4x"), Struct("<10xHI16xQ16x")
_OLD_NAME, _NEW_NAME = 8, 24
_KIND_MASK, _EXTERN = 7, 8


def registered_by_table(image: Image) -> Iterator[Registration]:
    rows = [(start + _OLD_NAME, size, flags) for start, (size, flags) in _rows(image, "hip_offloading_entries", _OLD)]
    for start, (language, flags, size) in _rows(image, "llvm_offload_entries", _NEW):
        if language in HIP_KINDS:
            rows.append((start + _NEW_NAME, size, flags))
    pointers = image.pointers([field for field, _, _ in rows])
    for field, size, flags in rows:
        address = pointers[field].address if field in pointers else None
        if address and not flags & _EXTERN and (name := image.string_at(address)):
            yield Registration(name, "variable" if size or flags & _KIND_MASK else "kernel")


def _rows(image: Image, name: str, layout: Struct) -> Iterator[tuple[int, tuple[int, ...]]]:
    if section := image.elf.section(name):
        contents = image.elf.contents(section)
        for offset in range(0, len(contents) - layout.size + 1, layout.size):
            yield section.addr + offset, layout.unpack_from(contents, offset)
