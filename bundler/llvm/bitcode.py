"""Reads the symbols of an LLVM bitcode file, without LLVM.

A file is a magic number and a few top-level blocks: the producer's name, the module, and a string table.
The module opens with one record per global. Their layout only ever grows at the end, so this reads any LLVM
from 5 on, and it tells what LLVM's own symbol table does not: which functions are kernels, and what is LDS.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from hipcc_py.bundler.base.binary import cut, decode, encode, skip_zeros, starts_with
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.limits import Tally

from .bitstream import Block, Record, read_block, top_blocks

MAGIC = b"BC\xc0\xde"
BLOCKINFO, ATTRIBUTE_GROUP_BLOCK, CONSTANTS_BLOCK, METADATA_BLOCK, METADATA_KIND_BLOCK = 0, 10, 11, 15, 22
_MODULE_BLOCK, FUNCTION_BLOCK, _IDENTIFICATION_BLOCK, _STRTAB_BLOCK = 8, 12, 13, 23
_TRIPLE, GLOBALVAR, FUNCTION, _ALIAS, _SOURCE_FILENAME, _IFUNC = 2, 7, 8, 14, 16, 18
GLOBALS = (GLOBALVAR, FUNCTION, _ALIAS, _IFUNC)
_AMDGPU_KERNEL = 91  # a calling convention
_LDS_ADDRESS_SPACE = 3

_LOCAL_LINKAGES = {2, 3, 9, 13, 14}  # appending, internal, private
_WEAK_LINKAGES = {1, 4, 7, 8, 10, 11, 16, 17, 18, 19}  # weak, linkonce, common, extern_weak
_AVAILABLE_EXTERNALLY = 12


class BitcodeSymbol(NamedTuple):
    """A global that the linker sees. Local ones and LLVM's intrinsics are left out."""

    name: str
    kind: str  # "kernel", "function", "variable", "lds" or "alias"
    defined: bool
    weak: bool


class Module(NamedTuple):
    producer: str  # such as "LLVM19.1.7"
    triple: str
    source: str
    symbols: list[BitcodeSymbol]

    @property
    def kernels(self) -> list[str]:
        return [symbol.name for symbol in self.symbols if symbol.kind == "kernel" and symbol.defined]


def is_bitcode(data: memoryview) -> bool:
    return starts_with(data, MAGIC)


def split_files(data: memoryview) -> list[memoryview]:
    """Part bitcode files that lie end to end, as `ld -r` leaves them."""
    files, start = [], 0
    while start < len(data):
        _require_magic(data, start)
        end = max((end for _, end in top_blocks(data, start)), default=start + len(MAGIC))
        files.append(data[start:end])
        start = skip_zeros(data, end)
    return files


def read_producer(data: memoryview) -> str:
    """The LLVM that wrote a file. Its first hundred bytes are enough."""
    first = next(top_blocks(data), None) if is_bitcode(data) else None
    if first is None or first[0].id != _IDENTIFICATION_BLOCK:
        return ""
    return next((text_of(record) for record in read_block(first[0]) if isinstance(record, Record)), "")


def read_llvm_major(data: memoryview) -> int | None:
    match = re.search(r"\d{1,3}", read_producer(data))
    return int(match[0]) if match else None


def is_for_another_maker(data: memoryview) -> bool:
    """Whether this is NVIDIA's bitcode, which may be of an LLVM so old that it has no string table."""
    if not is_bitcode(data):
        return False
    modules = (block for block, _ in top_blocks(data) if block.id == _MODULE_BLOCK)
    records = (item for block in islice(modules, 1) for item in read_block(block) if isinstance(item, Record))
    return next((text_of(each) for each in records if each.code == _TRIPLE), "").startswith("nvptx")


def open_module(data: memoryview) -> tuple[Iterator[Record | Block], memoryview]:
    """The module's records and blocks, which are read as they are asked for, and the table of its symbols' names."""
    _require_magic(data, 0)
    blocks: dict[int, Block] = {}
    for block, _ in top_blocks(data):
        blocks.setdefault(block.id, block)
    if _MODULE_BLOCK not in blocks or _STRTAB_BLOCK not in blocks:
        raise FormatError("the bitcode is cut off: it lacks its module or its string table")
    blobs = (item.blob for item in read_block(blocks[_STRTAB_BLOCK]) if isinstance(item, Record))
    return read_block(blocks[_MODULE_BLOCK]), next(blobs, None) or memoryview(b"")


def read_module(data: memoryview) -> Module:
    items, strings = open_module(data)
    texts = {_TRIPLE: "", _SOURCE_FILENAME: ""}
    symbols, tally = [], Tally("the symbols' names", len(data))
    for item in items:
        if isinstance(item, Block):
            if item.id == FUNCTION_BLOCK:  # bodies follow the last global
                break
        elif item.code in texts:
            texts[item.code] = text_of(item)
        elif item.code in GLOBALS and (symbol := _symbol(item, strings, tally)):
            symbols.append(symbol)
    return Module(read_producer(data), texts[_TRIPLE], texts[_SOURCE_FILENAME], symbols)


def names_among(data: memoryview, wanted: Iterable[str]) -> set[str]:
    """Those of `wanted` that the module's globals bear, local ones too."""
    items, strings = open_module(data)
    table = bytes(strings)
    if not (likely := {name for name in wanted if encode(name) in table}):
        return set()
    records = (item.values for item in items if isinstance(item, Record) and item.code in GLOBALS)
    return likely.intersection(decode(table[start : start + size]) for start, size, *_ in records)


def uses_metadata_kind(data: memoryview, name: str) -> bool:
    """Whether a module knows this kind of metadata. Those that LLVM does not predefine are listed once used."""
    blocks = (item for item in open_module(data)[0] if isinstance(item, Block) and item.id == METADATA_KIND_BLOCK)
    kinds = (record for block in islice(blocks, 1) for record in read_block(block) if isinstance(record, Record))
    return any(text_of(record)[1:] == name for record in kinds)


def _require_magic(data: memoryview, offset: int) -> None:
    if not starts_with(data, MAGIC, offset):
        raise FormatError(f"expected LLVM bitcode at offset {offset}")


def _symbol(record: Record, strings: memoryview, tally: Tally) -> BitcodeSymbol | None:
    if len(record.values) < 6:
        raise FormatError("a global's record in the bitcode is too short")
    name_offset, name_size, _, traits, body, linkage = record.values[:6]
    name = decode(cut(strings, name_offset, name_size, "a symbol's name")).removeprefix("\x01")
    tally.add(name_size)
    if linkage in _LOCAL_LINKAGES or name.startswith("llvm."):
        return None
    if record.code == FUNCTION:
        kind, defined = "kernel" if traits == _AMDGPU_KERNEL else "function", not body
    elif record.code == GLOBALVAR:
        kind, defined = "lds" if traits >> 2 == _LDS_ADDRESS_SPACE else "variable", bool(body)
    else:
        kind, defined = "alias", True
    return BitcodeSymbol(name, kind, defined and linkage != _AVAILABLE_EXTERNALLY, linkage in _WEAK_LINKAGES)


def text_of(record: Record) -> str:
    return decode(bytes(value & 0xFF for value in record.values))
