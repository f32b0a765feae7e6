"""Reorders the declarations that every user of one of clang's precompiled headers must emit.

Clang writes the list in the order of its name table, and emits from it in that order, where a plain compile follows
the source. The file is a bitstream, and reordering the numbers of a record moves nothing around it.
"""

from collections.abc import Sequence
from itertools import islice

from hipcc_py.bundler.base.errors import FormatError

from .bit_patching import replacements, vbr6
from .bitstream import Record, read_block, top_blocks

_AST_BLOCK, _EAGERLY_DESERIALIZED_DECLS = 8, 6


def eager_declarations(image: memoryview) -> list[int]:
    for block, _ in top_blocks(image):
        for item in read_block(block) if block.id == _AST_BLOCK else ():
            if isinstance(item, Record) and item.code == _EAGERLY_DESERIALIZED_DECLS:
                return item.values
    return []


def reordered(image: bytes, old: Sequence[int], new: Sequence[int]) -> bytes:
    """The file with its eager declarations `old` in the order `new`."""
    before, after = (vbr6([_EAGERLY_DESERIALIZED_DECLS, len(each), *each]) for each in (old, new))
    patched = list(islice(replacements(image, before, after), 2))
    if len(patched) != 1:
        raise FormatError("the precompiled header's list of declarations cannot be found")
    return patched[0]
