"""LLVM's OffloadBinary, in which the new offload driver embeds device code.

Each holds one image and a table of strings, of which `triple` and `arch` name the target.
An object's `.llvm.offloading` section holds one per target, end to end.
"""

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from .binary import c_string, cut, skip_zeros, starts_with, unpack
from .bundle import Entry
from .errors import FormatError
from .limits import Tally

MAGIC = b"\x10\xff\x10\xad"
SECTION = ".llvm.offloading"

_HEADER = Struct("<4sIQQQ")
_ENTRY = Struct("<HHIQQQQ")
_STRING_PAIR = Struct("<QQ")
HIP_KINDS = (3, 4)  # LLVM 19 and LLVM 22, under the same format version
_MAX_STRINGS = 256
_MAX_STRING_SIZE = 1 << 16


class OffloadImage(NamedTuple):
    is_hip: bool
    strings: dict[str, str]
    payload: memoryview
    stored: memoryview  # the whole offload binary

    @property
    def entry(self) -> Entry:
        """As a bundle would hold it."""
        triple, arch = self.strings.get("triple", ""), self.strings.get("arch", "")
        return Entry(f"{'hip' if self.is_hip else 'openmp'}-{triple}--{arch}", self.payload)


def stated_size(data: memoryview, offset: int) -> int:
    size: int = unpack(_HEADER, data, offset, "an offload binary's header")[2]
    return max(size, _HEADER.size)


def read_offload_binaries(data: memoryview) -> Iterator[OffloadImage]:
    offset = skip_zeros(data, 0)
    while offset < len(data):
        if not starts_with(data, MAGIC, offset):
            raise FormatError(f"expected an offload binary at offset {offset}")
        _, version, size, entry_offset, _ = unpack(_HEADER, data, offset, "an offload binary's header")
        if version != 1:
            raise FormatError(f"the offload binary has version {version}, and only 1 is known")
        yield _read_image(cut(data, offset, size, "an offload binary"), entry_offset)
        offset = skip_zeros(data, offset + size)


def _read_image(binary: memoryview, entry_offset: int) -> OffloadImage:
    _, kind, _, table, count, offset, size = unpack(_ENTRY, binary, entry_offset, "an offload binary's entry")
    if count > _MAX_STRINGS:
        raise FormatError(f"an offload binary claims {count} strings; the limit is {_MAX_STRINGS}")

    tally = Tally("an offload binary's strings", len(binary))

    def string(start: int) -> str:
        text = c_string(bytes(binary[start : start + _MAX_STRING_SIZE]), 0, "an offload binary's string")
        tally.add(len(text))
        return text

    pairs = _STRING_PAIR.iter_unpack(cut(binary, table, count * _STRING_PAIR.size, "an offload binary's strings"))
    strings = {string(key): string(value) for key, value in pairs}
    return OffloadImage(kind in HIP_KINDS, strings, cut(binary, offset, size, "an offload binary's image"), binary)
