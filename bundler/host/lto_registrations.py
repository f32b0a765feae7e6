"""Reads what the constructor of an `-flto` object registers, from the host's bitcode.

Bitcode numbers its values: the globals, then the module's constants, then what each function computes. A call names its
callee and arguments by their distance back from itself. So the callee's number and two distances give an argument's,
and the callee is known by its type: no two registrars of different kinds share one.
"""

from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.binary import decode
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.bitstream import Abbreviation, Block, Record, read_block, shared_abbreviations

from .registrations import CONSTRUCTORS, REGISTRARS, Registered, Registration

_SETTYPE, _AGGREGATE, _CSTRING, _CALL = 1, 7, 9, 34
_HAS_FAST_MATH = 1 << 17
_LONGEST_NAME = 1 << 16  # a longer array is passed over unread, as the fat binary is one


def registered_in_bitcode(data: memoryview) -> Registered:
    items, strings = bitcode.open_module(data)
    symbols: list[tuple[str, Record]] = []
    blocks: dict[int, list[Block]] = {}
    for item in items:
        if isinstance(item, Block):
            blocks.setdefault(item.id, []).append(item)
        elif item.code in bitcode.GLOBALS and len(item.values) >= 6:
            start, size = item.values[:2]
            symbols.append((decode(strings[start : start + min(size, 256)]), item))
    registrars = {
        record.values[2]: (number, REGISTRARS[name])
        for number, (name, record) in enumerate(symbols)
        if name in REGISTRARS
    }
    if not registrars:
        return Registered([], True)
    values = [record for _, record in symbols]
    if constants := blocks.get(bitcode.CONSTANTS_BLOCK):
        values += (each for each in _records(constants[0], blocks) if each.code != _SETTYPE)

    defined = [name for name, record in symbols if record.code == bitcode.FUNCTION and not record.values[4]]
    found, is_whole = [], True
    for name, body in zip(defined, blocks.get(bitcode.FUNCTION_BLOCK, ()), strict=False):
        if name not in CONSTRUCTORS:
            continue
        for function_type, callee, *arguments in _calls(body, blocks):
            if function_type in registrars and len(arguments) > 3:
                number, kind = registrars[function_type]
                if text := _string_in(number + callee - arguments[3], values, len(symbols)):
                    found.append(Registration(text, kind))
                else:
                    is_whole = False
    return Registered(found, is_whole and bool(found))


def _records(block: Block, blocks: dict[int, list[Block]]) -> Iterator[Record]:
    shared: list[Abbreviation] = []
    if block_infos := blocks.get(bitcode.BLOCKINFO):
        shared = shared_abbreviations(block_infos[0], block.id)
    return (item for item in read_block(block, shared, _LONGEST_NAME) if isinstance(item, Record))


def _calls(body: Block, blocks: dict[int, list[Block]]) -> Iterator[list[int]]:
    """The function's type, the callee and the arguments of each."""
    for record in _records(body, blocks):
        if record.code == _CALL and len(record.values) > 4:
            yield record.values[3 if record.values[1] & _HAS_FAST_MATH else 2 :]


def _string_in(variable: int, values: Sequence[Record], global_count: int) -> str:
    """The text that a global starts as, or "" if it is none."""
    if not 0 <= variable < global_count or values[variable].code != bitcode.GLOBALVAR:
        return ""
    number = values[variable].values[4] - 1
    if global_count <= number < len(values) and values[number].code == _AGGREGATE and values[number].values:
        number = values[number].values[0]  # AddressSanitizer puts padding behind it
    is_text = global_count <= number < len(values) and values[number].code == _CSTRING
    return bitcode.text_of(values[number]) if is_text else ""
