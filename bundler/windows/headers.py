"""Recognises Windows files by their headers. lief takes half a second to import, which most of them are not worth.

A program or DLL (PE) is a DOS stub, "PE\\0\\0" and then what an object (COFF) starts with: a header and its sections.
"""

import re
from struct import Struct

from hipcc_py.bundler.base.binary import cut, starts_with, unpack
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.limits import MAX_LOADS, Tally

_X86_64 = b"\x64\x86"
_DOS_HEADER = Struct("<60xI")
_PE_HEADER = Struct("<6xH12xHH")
_IS_DLL = 0x2000
_OBJECT_HEADER = Struct("<2xH4xII4x")
_BIG_OBJECT_HEADER = Struct("<44xIII")  # of /bigobj
_SECTION, _SYMBOL_NAME, _WORD = Struct("<8s8xIII4xH2xI"), Struct("<II"), Struct("<I")
_RELOCATION_SIZE, _SYMBOL_SIZE, _BIG_SYMBOL_SIZE = 10, 18, 20
_HAS_MANY_RELOCATIONS = 0x0100_0000  # the first one then holds their number
_PROGRAM = re.compile(rb"MZ.\0", re.DOTALL)
# A machine, no optional header, and the name of the first section.
_OBJECT = re.compile(rb"\x64[\x86\xaa].{14}\0\0..[./][\w$.]", re.DOTALL)
_BIG_OBJECT = re.compile(rb"\0\0\xff\xff\x02\0\x64[\x86\xaa].{4}\xc7\xa1\xba\xd1", re.DOTALL)


def is_linked(data: memoryview) -> bool:
    return _PROGRAM.match(data) is not None


def is_object(data: memoryview) -> bool:
    return bool(_OBJECT.match(data) or _BIG_OBJECT.match(data))


def is_windows(data: memoryview) -> bool:
    return is_linked(data) or is_object(data)


def is_dll(data: memoryview) -> bool:
    if not (headers := headers_of_program(data)):
        return False
    return bool(_PE_HEADER.unpack_from(headers, *_DOS_HEADER.unpack_from(headers))[2] & _IS_DLL)


def is_x86_64(data: memoryview) -> bool:
    if is_linked(data):
        return starts_with(data, _X86_64, _DOS_HEADER.unpack_from(data)[0] + 4)
    return starts_with(data, _X86_64, 6 if _BIG_OBJECT.match(data) else 0)


def headers_of_program(data: memoryview) -> memoryview:
    """Up to the end of the section table. Empty if it is a program for DOS."""
    (start,) = unpack(_DOS_HEADER, data, 0, "the DOS header")
    if start > 1 << 16 or (start + 4 <= len(data) and not starts_with(data, b"PE\0\0", start)):
        return data[:0]
    count, optional_size, _ = unpack(_PE_HEADER, data, start, "the PE header")
    if count > MAX_LOADS:
        raise FormatError(f"it has {count} sections to load; the limit is {MAX_LOADS}")
    return cut(data, 0, start + _PE_HEADER.size + optional_size + count * _SECTION.size, "the section table")


def require_whole_object(data: memoryview) -> None:
    """Its symbols and their names come last, so any cut shows there."""
    _tables(data)


def require_little_overlap(data: memoryview) -> None:
    """lief makes a copy of each section, relocation and name, however many of them share their bytes."""
    sections, symbols, symbol_size, strings = _tables(data)
    tally, names = Tally("the object's sections, relocations and names", len(data)), list[int]()
    for name, size, offset, relocations, count, flags in _SECTION.iter_unpack(sections):
        if flags & _HAS_MANY_RELOCATIONS:
            (count,) = unpack(_WORD, data, relocations, "a section's relocations")
        tally.add((size if offset else 0) + count * _RELOCATION_SIZE)
        if (number := name.rstrip(b"\0")[1:]).isdigit():
            names.append(int(number))
    start = 0
    while start < len(symbols):
        short_name, offset = _SYMBOL_NAME.unpack_from(symbols, start)
        if not short_name:
            names.append(offset)
        start += symbol_size * (1 + symbols[start + symbol_size - 1])  # further records may belong to it
    table = bytes(strings)
    for offset in names:
        end = table.find(b"\0", offset)
        tally.add(max(0, (len(table) if end < 0 else end) - offset))


def _tables(data: memoryview) -> tuple[memoryview, memoryview, int, memoryview]:
    """An object's sections, its symbols and the size of one, and its strings."""
    header, symbol_size = _OBJECT_HEADER, _SYMBOL_SIZE
    if _BIG_OBJECT.match(data):
        header, symbol_size = _BIG_OBJECT_HEADER, _BIG_SYMBOL_SIZE
    section_count, start, symbol_count = unpack(header, data, 0, "the COFF header")
    sections = cut(data, header.size, section_count * _SECTION.size, "the section table")
    symbols = cut(data, start, symbol_count * symbol_size, "the symbol table")
    if not start:
        return sections, symbols, symbol_size, data[:0]
    (size,) = unpack(_WORD, data, start + len(symbols), "the symbols' names")
    return sections, symbols, symbol_size, cut(data, start + len(symbols), size, "the symbols' names")
