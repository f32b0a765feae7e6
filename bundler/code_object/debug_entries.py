"""Finds the entries of functions among a DWARF unit's, which are mostly of types and variables.

An entry is the number of an abbreviation, and then values in the forms that the abbreviation lists. Stepping over
those is many times quicker than having pyelftools read them.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from hipcc_py.bundler.base.binary import leb128

_LEB128, _BLOCK, _SHORT_BLOCK, _STRING = -1, -2, -3, -4  # in place of a size
_SIZES = {
    **dict.fromkeys("flag_present implicit_const".split(), 0),
    **dict.fromkeys("data1 ref1 flag strx1 addrx1".split(), 1),
    **dict.fromkeys("data2 ref2 strx2 addrx2".split(), 2),
    **dict.fromkeys("strx3 addrx3".split(), 3),
    **dict.fromkeys("data4 ref4 strx4 addrx4".split(), 4),
    **dict.fromkeys("data8 ref8 ref_sig8 addr".split(), 8),
    **dict.fromkeys("sdata udata ref_udata strx addrx loclistx rnglistx".split(), _LEB128),
    "data16": 16,
    "exprloc": _BLOCK,
    "block": _BLOCK,
    "block1": _SHORT_BLOCK,
    "string": _STRING,
}
_OFFSETS = ("strp", "line_strp", "sec_offset", "ref_addr")


class _Shape(NamedTuple):
    steps: list[int]  # sizes, with neighbours added up
    has_children: bool
    is_function: bool  # with code
    is_inlined: bool


def function_entries(unit: Any) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Each function that has code, and the calls that were inlined directly into it, as pyelftools' entries."""
    function, inlined, function_depth = None, list[int](), 0
    for offset, depth, shape in _entries(unit):
        if shape.is_function:
            if function is not None:
                yield unit.get_DIE_from_refaddr(function), map(unit.get_DIE_from_refaddr, inlined)
            function, inlined, function_depth = offset, [], depth
        elif depth == function_depth + 1:
            inlined.append(offset)
    if function is not None:
        yield unit.get_DIE_from_refaddr(function), map(unit.get_DIE_from_refaddr, inlined)


def starts_at(entry: Any, address: int) -> bool:
    """Whether an entry's code, or a part of it, begins there."""
    if "DW_AT_low_pc" in entry.attributes:
        return bool(entry.attributes["DW_AT_low_pc"].value == address)
    if "DW_AT_ranges" not in entry.attributes:
        return False
    unit_start = entry.cu.get_top_DIE().attributes.get("DW_AT_low_pc")
    base = unit_start.value if unit_start else 0
    lists = entry.dwarfinfo.range_lists()
    for each in lists.get_range_list_at_offset(entry.attributes["DW_AT_ranges"].value, entry.cu):
        if hasattr(each, "base_address"):
            base = each.base_address
        elif each.begin_offset + (0 if each.is_absolute else base) == address:
            return True
    return False


def _entries(unit: Any) -> Iterator[tuple[int, int, _Shape]]:
    """The offset, depth and shape of each function and inlined call."""
    stream, start = unit.dwarfinfo.debug_info_sec.stream, unit.cu_die_offset
    stream.seek(start)
    data = stream.read(unit.cu_offset + unit.size - start)
    shapes: dict[int, _Shape] = {}
    at, depth, end = 0, 0, len(data)
    while at < end:
        offset, number = at, data[at]
        at += 1
        if not number:
            depth -= 1
            continue
        if number > 0x7F:
            number, at = leb128(iter(data[offset : offset + 10])), _after_leb128(data, offset)
        shape = shapes.get(number) or shapes.setdefault(number, _shape(unit, number))
        for size in shape.steps:
            if size > 0:
                at += size
            elif size == _LEB128:
                at = _after_leb128(data, at)
            elif size == _BLOCK:
                at = _after_leb128(data, at) + leb128(iter(data[at : at + 10]))
            elif size == _SHORT_BLOCK:
                at += 1 + data[at]
            else:
                at = data.index(0, at) + 1
        if shape.is_function or shape.is_inlined:
            yield start + offset, depth, shape
        depth += shape.has_children


def _after_leb128(data: bytes, at: int) -> int:
    while data[at] > 0x7F:
        at += 1
    return at + 1


def _shape(unit: Any, number: int) -> _Shape:
    abbreviation = unit.get_abbrev_table().get_abbrev(number)
    forms = dict(abbreviation.iter_attr_specs())
    steps: list[int] = []
    for name in forms.values():
        form = name.removeprefix("DW_FORM_")
        size = unit.dwarf_format() // 8 if form in _OFFSETS else _SIZES[form]
        if size > 0 and steps and steps[-1] > 0:
            steps[-1] += size
        elif size:
            steps.append(size)
    tag = abbreviation["tag"]
    is_function = tag == "DW_TAG_subprogram" and "DW_AT_low_pc" in forms
    return _Shape(steps, abbreviation.has_children(), is_function, tag == "DW_TAG_inlined_subroutine")
