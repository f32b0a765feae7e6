"""Reads and edits one of clang's precompiled headers. The file is a bitstream, and no edit moves anything around it."""

from collections.abc import Sequence
from itertools import islice

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.base.errors import FormatError

from .bit_patching import replacements, vbr6
from .bitstream import Block, Record, read_block, top_blocks

_AST_BLOCK, _EAGERLY_DESERIALIZED_DECLS = 8, 6
_CONTROL_BLOCK, _OPTIONS_BLOCK, _TARGET_OPTIONS = 15, 17, 2
_OPTIONS_END = 1 << 16  # the options come first


def target_features(image: memoryview) -> bytes:
    """Those of the processor that it was made for, such as `+dot7-insts`. Empty if they cannot be found."""
    control = (block for block, _ in top_blocks(image) if block.id == _CONTROL_BLOCK)
    options = (item for block in control for item in read_block(block) if isinstance(item, Block))
    items = (item for block in options if block.id == _OPTIONS_BLOCK for item in read_block(block))
    for item in items:
        if isinstance(item, Record) and item.code == _TARGET_OPTIONS:
            listed = bytes(value & 0xFF for value in item.values)  # the triple, the processor and then the features
            return listed[listed.find(b"+") :] if b"+16-bit-insts" in listed else b""
    return b""


def eager_declarations(image: memoryview) -> list[int]:
    """What every user must emit. Clang does so in this order, which is its name table's and not the source's."""
    for block, _ in top_blocks(image):
        if block.id != _AST_BLOCK:
            continue
        for item in read_block(block):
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


def retargeted(image: memoryview, old: str, new: str) -> list[bytes | memoryview]:
    """The file in chunks, as if made for an equally long processor or triple. Its macros stay the old one's."""
    before, after = (vbr6([len(each), *encode(each)]) for each in (old, new))
    patched = list(islice(replacements(bytes(image[:_OPTIONS_END]), before, after), 2))
    if len(patched) != 1:
        raise FormatError("the precompiled header's processor cannot be found")
    return [patched[0], image[_OPTIONS_END:]]
