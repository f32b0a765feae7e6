"""Reads the target that a bitcode module is compiled for.

Up to clang 23 it is in the functions' attributes. Clang 24 puts the processor in the triple, and the modes in module
flags such as `!{i32 1, !"amdgpu.xnack", i32 0}`.
"""

import re
from collections.abc import Iterator, Sequence

from hipcc_py.bundler.gpu.targets import FEATURES, TargetId, processor_in

from . import bitcode
from .bitstream import Abbreviation, Block, Record, read_block, read_strings, shared_abbreviations

_MODE_FLAGS = {f"amdgpu.{feature}".encode(): feature for feature in FEATURES}
_SETTYPE, _NULL = 1, 2  # records of constants
_VALUE, _NODE, _STRINGS = 2, 3, 35  # records of metadata
_UNNUMBERED = (4, 6, 10, 36, 38, 39)  # names, kinds, attachments and the index


def read_target(data: memoryview) -> TargetId | None:
    """None if the module names no processor, as in a device library."""
    blocks: dict[int, Block] = {}
    global_count = 0
    for item in bitcode.open_module(data)[0]:
        if isinstance(item, Block):
            blocks.setdefault(item.id, item)
        else:
            global_count += item.code in bitcode.GLOBALS
    target = _in_attributes(blocks.get(bitcode.ATTRIBUTE_GROUP_BLOCK))
    if target is None and (processor := processor_in(bitcode.read_module(data).triple)):
        target = TargetId(processor)
    return target and TargetId(target.processor, **(target.modes | _modes_in_flags(blocks, global_count)))


def _in_attributes(block: Block | None) -> TargetId | None:
    for text in map(bitcode.text_of, _records(block)):
        if processor := re.search(r"target-cpu\0(gfx[a-z0-9-]+)\0", text):
            modes = re.findall(r"[\0,]([+-])(sramecc|xnack)(?=[\0,])", text)
            return TargetId(processor[1], **{feature: mode for mode, feature in modes})
    return None


def _modes_in_flags(blocks: dict[int, Block], global_count: int) -> dict[str, str]:
    block, block_info = blocks.get(bitcode.METADATA_BLOCK), blocks.get(bitcode.BLOCKINFO)
    if block is None or not any(name in bytes(block.body) for name in _MODE_FLAGS):
        return {}
    abbreviations = shared_abbreviations(block_info, bitcode.CONSTANTS_BLOCK) if block_info else []
    constants = [each for each in _records(blocks.get(bitcode.CONSTANTS_BLOCK), abbreviations) if each.code != _SETTYPE]
    zeros = {number for number, each in enumerate(constants, global_count) if each.code == _NULL}
    metadata: list[bytes | Record] = [b""]  # a node counts its operands from 1
    for record in _records(block):
        if record.code not in _UNNUMBERED:
            metadata += read_strings(record) if record.code == _STRINGS else [record]
    modes = {}
    for node in metadata:
        if (
            isinstance(node, Record)
            and (node.code, len(node.values)) == (_NODE, 3)
            and max(node.values) < len(metadata)
        ):
            _, name, value = (metadata[number] for number in node.values)
            if isinstance(name, bytes) and name in _MODE_FLAGS and isinstance(value, Record) and value.code == _VALUE:
                modes[_MODE_FLAGS[name]] = "-" if zeros.intersection(value.values[1:]) else "+"
    return modes


def _records(block: Block | None, abbreviations: Sequence[Abbreviation] = ()) -> Iterator[Record]:
    if block:
        yield from (item for item in read_block(block, abbreviations) if isinstance(item, Record))
