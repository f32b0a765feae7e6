"""Makes `-fgpu-rdc` bitcode the same on every compile.

Clang lists the template kernels that host code launches in an array, `__clang_gpu_used_external`, in the order of
their addresses in its own memory. The order means nothing, but would make each compile look like an edit.
"""

from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from hipcc_py.bundler.base.errors import FormatError

from . import bitcode
from .bit_patching import fixed, joined, replacements, vbr6
from .bitstream import Abbreviation, Block, Record, read_block, shared_abbreviations

_ARRAY = b"__clang_gpu_used_external"
_SETTYPE, _AGGREGATE = 1, 7
_MAX_TRIES = 8


class _ArraySite(NamedTuple):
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


def _sorted_block(place: _ArraySite) -> bytes | None:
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


def _find_array(data: memoryview) -> _ArraySite | None:
    items, strings = bitcode.open_module(data)
    if _ARRAY not in bytes(strings):
        return None
    abbreviations, count, initialiser = [], 0, 0
    for item in items:
        if isinstance(item, Record):
            count += item.code in bitcode.GLOBALS
            if item.code == bitcode.GLOBALVAR and len(item.values) > 4:
                name_offset, name_size, _, _, initialiser_id = item.values[:5]
                if strings[name_offset : name_offset + name_size] == _ARRAY:
                    initialiser = initialiser_id - 1
        elif item.id == bitcode.BLOCKINFO:
            abbreviations = shared_abbreviations(item, bitcode.CONSTANTS_BLOCK)
        elif item.id == bitcode.CONSTANTS_BLOCK:
            return _ArraySite(item, abbreviations, initialiser - count)  # values are numbered globals first
    return None
