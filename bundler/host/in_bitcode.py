"""Finds device code in the host's bitcode. Under `-flto` there are no sections yet, and it is the value of a global.

A constant's bytes start at any bit. Trying all eight shifts is far quicker than decoding the records.
"""

import re
from collections.abc import Iterator

from hipcc_py.bundler.base.binary import cut
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.bitstream import Block
from hipcc_py.bundler.offload import bundle, compression, offload_binary
from hipcc_py.bundler.offload.offload_binary import OffloadImage

_WRAPPER = b"__hip_fatbin_wrapper"
# A magic number and a small version. One that is newer than we read must be found too, to be refused.
_BUNDLE_START = re.compile(re.escape(bundle.MAGIC) + b"|" + re.escape(compression.MAGIC) + rb"[\x02-\x20]\0")
_OFFLOAD_BINARY_START = re.compile(re.escape(offload_binary.MAGIC) + rb"[\x01-\x20]\0\0\0")


def has_fat_binary(host: memoryview) -> bool:
    """With `-fgpu-rdc`, the wrapper points to a symbol that the link defines."""
    if bitcode.is_for_another_maker(host) or _WRAPPER not in bytes(bitcode.open_module(host)[1]):
        return False
    return not any(
        each.name.startswith("__hip_fatbin") and not each.defined for each in bitcode.read_module(host).symbols
    )


def find_fat_binary(host: memoryview) -> memoryview | None:
    """The bundle of an object without `-fgpu-rdc`, and whatever follows it."""
    for constants in _shifted_constants(host, _WRAPPER):
        if match := _BUNDLE_START.search(constants):
            return memoryview(constants)[match.start() :]
    return None


def find_offload_images(host: memoryview) -> Iterator[OffloadImage]:
    """Those of an `-fgpu-rdc` object from the new offload driver."""
    for constants in _shifted_constants(host, b"llvm.embedded.object"):
        data, end = memoryview(constants), 0
        while match := _OFFLOAD_BINARY_START.search(constants, end):
            size = offload_binary.stated_size(data, start := match.start())
            yield from offload_binary.read_offload_binaries(cut(data, start, size, "an offload binary"))
            end = start + size


def _shifted_constants(host: memoryview, global_name: bytes) -> Iterator[bytes]:
    """The module's constants as seen from each bit of their first byte, if it has a global of this name."""
    if not bitcode.is_bitcode(host):
        return
    items, names = bitcode.open_module(host)
    blocks = (item.body for item in items if isinstance(item, Block) and item.id == bitcode.CONSTANTS_BLOCK)
    if global_name in bytes(names) and (constants := next(blocks, None)):
        bits = int.from_bytes(constants, "little")
        yield from ((bits >> shift).to_bytes(len(constants), "little") for shift in range(8))
