"""Reads the names in a SPIR-V module, which the runtime compiles for a GPU that has no code of its own.

A module is a header of five words and then instructions. The first word of each holds its length and its opcode.
"""

import re
from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from hipcc_py.bundler.base.binary import decode, unpack
from hipcc_py.bundler.base.errors import FormatError

MAGIC = b"\x03\x02\x23\x07"

_HEADER_SIZE, _WORD_SIZE = 20, 4
_START, _OPERANDS = Struct("<HH"), Struct("<III")
_NAME, _MEMORY_MODEL, _ENTRY_POINT, _FUNCTION, _FUNCTION_END, _CALL, _DECORATE = 5, 14, 15, 54, 56, 57, 71
_VARIABLES = (59, 4418)  # with a type, and without
_READ = {_NAME, _MEMORY_MODEL, _ENTRY_POINT, _FUNCTION, _FUNCTION_END, _CALL, _DECORATE, *_VARIABLES}
_LINKAGE_ATTRIBUTES = 41
_IMPORT = (1).to_bytes(_WORD_SIZE, "little")


class SpirvModule(NamedTuple):
    kernels: list[str]
    variables: list[str]


def is_amds(data: memoryview) -> bool:
    """Shaders and OpenCL kernels are SPIR-V too. AMD's has the highest version of its generator."""
    return bytes(data[8:10]) == b"\xff\xff" or re.search(rb"amdgcn|amdgpu", data) is not None


def read_spirv(data: memoryview) -> SpirvModule:
    """Raises an error for a module that is cut off."""
    kernels: dict[int, str] = {}  # these all go by the ID of a function or variable
    names: dict[int, str] = {}
    variables, functions, called, imported = list[int](), set[int](), set[int](), set[int]()
    has_memory_model = is_in_function = False
    for opcode, operands in _instructions(data):
        first, second, third = _OPERANDS.unpack(bytes(operands[: _OPERANDS.size]).ljust(_OPERANDS.size, b"\0"))
        if opcode == _MEMORY_MODEL:
            has_memory_model = True
        elif opcode == _ENTRY_POINT:
            kernels[second] = _string(operands, 2)
        elif opcode == _NAME:
            names[first] = _string(operands, 1)
        elif opcode == _DECORATE and second == _LINKAGE_ATTRIBUTES:
            names[first] = _string(operands, 2)
            if operands[-_WORD_SIZE:] == _IMPORT:
                imported.add(first)
        elif opcode in _VARIABLES and not is_in_function:
            variables.append(second)
        elif opcode == _FUNCTION:
            functions.add(second)
            is_in_function = True
        elif opcode == _FUNCTION_END:
            is_in_function = False
        elif opcode == _CALL:
            called.add(third)
    if not has_memory_model or is_in_function or not functions >= {*kernels, *called}:
        raise FormatError("the SPIR-V module is cut off")
    return SpirvModule(
        list(kernels.values()), [names[each] for each in variables if each in names and each not in imported]
    )


def _instructions(data: memoryview) -> Iterator[tuple[int, memoryview]]:
    """The opcode and operands of those that we read."""
    offset = _HEADER_SIZE
    while offset < len(data):
        opcode, length = unpack(_START, data, offset, "a SPIR-V instruction")
        end = offset + length * _WORD_SIZE
        if not length or end > len(data):
            raise FormatError(f"the SPIR-V instruction at offset {offset} is cut off, or has no length")
        if opcode in _READ:
            yield opcode, data[offset + _WORD_SIZE : end]
        offset = end


def _string(operands: memoryview, word: int) -> str:
    return decode(bytes(operands[word * _WORD_SIZE :]).partition(b"\0")[0])
