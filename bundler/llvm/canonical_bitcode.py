"""Making `-fgpu-rdc` bitcode the same on every compile.

Clang lists the template kernels that host code launches in an array, `__clang_gpu_used_external`, in the order of
their addresses in its own memory. The order means nothing, but would make each compile look like an edit.
"""

from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from hipcc_py.bundler.errors import FormatError

from . import bitcode
from .bit_patching import fixed, joined, replacements, vbr6
from .bitstream import Abbreviation, Block, Record, read_block, shared_abbreviations, top_block

_ARRAY = b"__clang_gpu_used_external"
_BLOCKINFO, _MODULE_BLOCK, _CONSTANTS_BLOCK, _STRTAB_BLOCK = 0, 8, 11, 23
_GLOBALVAR, _GLOBALS = 7, (7, 8, 14, 18)
_SETTYPE, _AGGREGATE = 1, 7
_MAX_TRIES = 8


class _Place(NamedTuple):
    block: Block  # of the module's constants
    abbreviations: list[Abbreviation]
    number: int  # of the array among them

    def constants(self, body: bytes) -> list[Record]:
        items = read_block(self.block._replace(body=memoryview(body)), self.abbreviations)
        return [item for item in items if isinstance(item, Record) and item.code != _SETTYPE]


def canonical(data: memoryview) -> memoryview:
    """The bitcode with that array sorted. Anything else, damaged or not, comes back as it is."""
    with suppress(FormatError):
        if bitcode.is_bitcode(data) and (place := _find_array(data)) and (body := _sorted_block(place)):
            return memoryview(bytes(data).replace(bytes(place.block.body), body, 1))
    return data


def _sorted_block(place: _Place) -> bytes | None:
    body = bytes(place.block.body)
    records = place.constants(body)
    if not 0 <= place.number < len(records) or records[place.number].code != _AGGREGATE:
        return None
    old = records[place.number].values
    if (new := sorted(old)) == old:
        return None
    records[place.number] = Record(_AGGREGATE, new)
    for width in range(new[-1].bit_length(), 33):  # its elements are as wide as the module's last value needs
        before, after = (joined(vbr6([len(old)]), fixed(each, width)) for each in (old, new))
        for patched in islice(replacements(body, before, after), _MAX_TRIES):
            with suppress(FormatError):
                if place.constants(patched) == records:
                    return patched
    return None


def _find_array(data: memoryview) -> _Place | None:
    blocks, offset = {}, len(bitcode.MAGIC)
    while top := top_block(data, offset):
        blocks[top[0].id], offset = top
    if _MODULE_BLOCK not in blocks or _STRTAB_BLOCK not in blocks or _ARRAY not in bytes(blocks[_STRTAB_BLOCK].body):
        return None
    strings = next((item.blob for item in read_block(blocks[_STRTAB_BLOCK]) if isinstance(item, Record)), None) or b""
    abbreviations, count, initialiser = [], 0, 0
    for item in read_block(blocks[_MODULE_BLOCK]):
        if isinstance(item, Record):
            count += item.code in _GLOBALS
            if (
                item.code == _GLOBALVAR
                and len(item.values) > 4
                and strings[item.values[0] :][: item.values[1]] == _ARRAY
            ):
                initialiser = item.values[4] - 1
        elif item.id == _BLOCKINFO:
            abbreviations = shared_abbreviations(item, _CONSTANTS_BLOCK)
        elif item.id == _CONSTANTS_BLOCK:
            return _Place(item, abbreviations, initialiser - count)  # values are numbered globals first
    return None
