"""Reads the relocations that lld packs with `--pack-dyn-relocs=android`.

After "APS2" all is signed LEB128: a count, a first address, and groups. A group's flags say which fields its
relocations share; those come once, and the others for each relocation. Addresses and addends are differences.
"""

from collections.abc import Iterator
from functools import partial

from hipcc_py.bundler.base.binary import leb128, starts_with
from hipcc_py.bundler.base.errors import FormatError

_MAGIC = b"APS2"
_SHARES_INFO, _SHARES_STEP, _SHARES_ADDEND, _HAS_ADDEND = 1, 2, 4, 8


def read_packed(table: memoryview, most: int) -> Iterator[tuple[int, int, int, int]]:
    """The address, type, symbol and addend of each. A group of any size may take no bytes, hence `most`."""
    if not starts_with(table, _MAGIC):
        raise FormatError("the packed relocations lack their magic number")
    number = partial(leb128, iter(table[len(_MAGIC) :]), signed=True)
    left, address, addend = number(), number(), 0
    if left > most:
        raise FormatError(f"it claims {left} packed relocations, which is more than it has room for")
    while left > 0:
        size, flags = number(), number()
        if not 0 < size <= left:
            raise FormatError("a group of packed relocations has an impossible size")
        step = number() if flags & _SHARES_STEP else 0
        info = number() if flags & _SHARES_INFO else 0
        if not flags & _HAS_ADDEND:
            addend = 0
        elif flags & _SHARES_ADDEND:
            addend += number()
        for _ in range(size):
            address += step if flags & _SHARES_STEP else number()
            if not flags & _SHARES_INFO:
                info = number()
            if flags & (_HAS_ADDEND | _SHARES_ADDEND) == _HAS_ADDEND:
                addend += number()
            yield address, info & 0xFFFF_FFFF, info >> 32 & 0xFFFF_FFFF, addend
        left -= size
