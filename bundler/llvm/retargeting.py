"""Changes the processor that a bitcode module's functions are for."""

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.base.errors import FormatError

from . import bitcode
from .bit_patching import replacements, vbr6
from .bitstream import Block, Record, read_block


def retargeted(data: memoryview, old: str, new: str) -> bytes:
    """The names must be equally long, so that nothing moves."""
    blocks = (each for each in bitcode.open_module(data)[0] if isinstance(each, Block))
    block = next((each for each in blocks if each.id == bitcode.ATTRIBUTE_GROUP_BLOCK), None)
    if block is None or old == new:  # without that block it has no functions
        return bytes(data)
    before, after = (f"target-cpu\0{name}\0" for name in (old, new))
    body = original = bytes(block.body)
    while patched := next(replacements(body, vbr6(encode(before)), vbr6(encode(after))), None):
        body = patched
    wanted = [text.replace(before, after) for text in _attributes(block)]
    if _attributes(block._replace(body=memoryview(body))) != wanted or any(old in text for text in wanted):
        raise FormatError(f"the bitcode names {old} in a way that cannot be changed")
    return bytes(data).replace(original, body, 1)


def _attributes(block: Block) -> list[str]:
    return [bitcode.text_of(each) for each in read_block(block) if isinstance(each, Record)]
