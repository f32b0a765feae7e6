"""The one list in clang's precompiled headers that we touch: the declarations that every user of it must emit.

Clang writes the list in the order of its name table, and emits from it in that order, where a plain compile follows
the source. The file is a bitstream, and reordering the numbers of a record moves nothing around it.
"""

from collections.abc import Sequence

from .bitstream import Record, read_block, top_block
from .errors import FormatError

_MAGIC_SIZE, _AST_BLOCK, _EAGERLY_DESERIALIZED_DECLS = 4, 8, 6


def eager_declarations(image: memoryview) -> list[int]:
    offset = _MAGIC_SIZE
    while found := top_block(image, offset):
        block, offset = found
        for item in read_block(block) if block.id == _AST_BLOCK else ():
            if isinstance(item, Record) and item.code == _EAGERLY_DESERIALIZED_DECLS:
                return item.values
    return []


def reordered(image: bytes, old: Sequence[int], new: Sequence[int]) -> bytes:
    """The file with its eager declarations `old` in the order `new`."""
    (before, width), (after, _) = (_packed([_EAGERLY_DESERIALIZED_DECLS, len(each), *each]) for each in (old, new))
    places = []
    for shift in range(8):
        size = (shift + width + 7) // 8
        inner = (before << shift).to_bytes(size, "little")[1:-1]  # the outer bytes are shared with other records
        start = image.find(inner) - 1
        while start >= 0:
            window = int.from_bytes(image[start : start + size], "little")
            if window >> shift & (1 << width) - 1 == before:
                places.append((start, (window ^ (before ^ after) << shift).to_bytes(size, "little")))
            start = image.find(inner, start + 2) - 1
    if len(places) != 1:
        raise FormatError("the precompiled header's list of declarations cannot be found")
    ((start, patch),) = places
    return image[:start] + patch + image[start + len(patch) :]


def _packed(values: Sequence[int]) -> tuple[int, int]:
    """Numbers as an unabbreviated record has them, five bits at a time with a sixth for "more", and their width."""
    bits = width = 0
    for value in values:
        while value >= 32:
            bits, width, value = bits | (value & 31 | 32) << width, width + 6, value >> 5
        bits, width = bits | value << width, width + 6
    return bits, width
