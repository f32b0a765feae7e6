"""The host side of an `-fgpu-rdc` object from the new offload driver.

Such an object has no constructor. Each kernel and variable has a record in one section, under the weak symbol
`.offloading.entry.<device name>`, and the link must add the code that registers them.

| LLVM       | section                | record                                                                   |
|------------|------------------------|--------------------------------------------------------------------------|
| up to 19   | hip_offloading_entries | address, name, u64 size, u32 flags, u32 data                             |
| from 20 on | llvm_offload_entries   | u64 0, u16 version, u16 kind, u32 flags, address, name, u64 size, ...    |

With `-flto` the object is bitcode, and the device code is a constant in it.
"""

from collections.abc import Iterator
from struct import Struct

from hipcc_py.bundler import elf, offload_binary
from hipcc_py.bundler.binary import cut, unpack
from hipcc_py.bundler.bundle import Entry
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.bitstream import Block, read_block, top_block

from .registrations import Registration
from .relocatable import Relocatable

ENTRY_PREFIX = ".offloading.entry."
OLD_SECTION, SECTION = "hip_offloading_entries", "llvm_offload_entries"

_OLD_SIZE = Struct("<16xQ")
_KIND_AND_SIZE = Struct("<10xH20xQ")
_MODULE_BLOCK, _CONSTANTS_BLOCK = 8, 11
_EMBEDDED_OBJECT = b"llvm.embedded.object"
_BINARY_SIZE = Struct("<8xQ")


def table_entries(contents: Relocatable) -> list[Registration]:
    """What awaits registration. Upstream's `-r` renames the section of the records that it has dealt with."""
    if contents.elf is None:
        if not any(embedded_code(contents.host)):
            return []
        names = sorted(name for name in contents.host_symbols.defined if name.startswith(ENTRY_PREFIX))
        return [Registration(name.removeprefix(ENTRY_PREFIX), "symbol") for name in names]
    file = contents.elf
    tables = {section.number: section for section in file.sections if section.name in (OLD_SECTION, SECTION)}
    symbols = (symbol for symbol in (file.symbols if tables else ()) if symbol.name.startswith(ENTRY_PREFIX))
    return [
        Registration(symbol.name.removeprefix(ENTRY_PREFIX), kind)
        for symbol in symbols
        if symbol.shndx in tables and (kind := _kind(file, tables[symbol.shndx], symbol.value))
    ]


def embedded_code(host: memoryview) -> Iterator[Entry]:
    """The HIP device code in host bitcode."""
    return (
        Entry(f"hip-{image.strings.get('triple', '')}--{image.strings.get('arch', '')}", image.payload)
        for image in _embedded_images(host)
        if image.is_hip
    )


def has_other_images(contents: Relocatable) -> bool:
    """Whether the object holds device code of another kind than HIP, such as OpenMP's."""
    section = contents.elf.section(offload_binary.SECTION) if contents.elf else None
    if contents.elf and section:
        return not all(image.is_hip for image in offload_binary.read_offload_binaries(contents.elf.contents(section)))
    return not all(image.is_hip for image in _embedded_images(contents.host))


def _kind(file: elf.Elf, table: elf.Section, offset: int) -> str | None:
    layout = _OLD_SIZE if table.name == OLD_SECTION else _KIND_AND_SIZE
    *kind, size = unpack(layout, file.contents(table), offset, "an offloading entry")
    if kind and kind[0] not in offload_binary.HIP_KINDS:  # OpenMP's records share the newer section
        return None
    return "variable" if size else "kernel"


def _embedded_images(host: memoryview) -> Iterator[offload_binary.OffloadImage]:
    """A constant's bytes start at any bit. Trying all eight shifts is far quicker than decoding the records."""
    if not bitcode.is_bitcode(host) or _EMBEDDED_OBJECT not in bytes(host):
        return
    constants = _global_constants(host)
    bits = int.from_bytes(constants, "little")
    for shift in range(8):
        data, end = (bits >> shift).to_bytes(len(constants), "little"), 0
        while (start := data.find(offload_binary.MAGIC + b"\1\0\0\0", end)) >= 0:
            (size,) = unpack(_BINARY_SIZE, memoryview(data), start, "an offload binary's header")
            yield from offload_binary.read_offload_binaries(cut(memoryview(data), start, size, "an offload binary"))
            end = start + max(size, 1)


def _global_constants(host: memoryview) -> memoryview:
    offset = len(bitcode.MAGIC)
    while found := top_block(host, offset):
        block, offset = found
        for item in read_block(block) if block.id == _MODULE_BLOCK else ():
            if isinstance(item, Block) and item.id == _CONSTANTS_BLOCK:
                return item.body
    return host[:0]
