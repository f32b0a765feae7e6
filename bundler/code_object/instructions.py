"""Reads the instructions that llvm-objdump prints, and follows the addresses of functions to the calls that use them.

    s_cbranch_execz 29                                         // 000000001F6C: BF88001D <track+0xe4>

llvm-objdump's own labels (`--symbolize-operands`) are not asked for. To find them it first disassembles the whole
section, at half a second a megabyte. They also end `--disassemble-symbols` early, and LLVM 15 has none.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from .references import Reference

CALLS = ("s_swappc_b64", "s_swap_pc_i64")
JUMPS = ("s_setpc_b64", "s_set_pc_i64")  # a return, a tail call or a long branch
GOTO = ("s_branch", *JUMPS)

_LINE = re.compile(r"\t(\S+) ?(.*?)// ([0-9A-F]+): ([0-9A-F]{8})")
_REGISTER = re.compile(r"\b(?:([sva])(\d{1,4})\b|([sva])\[(\d{1,4}):(\d{1,4})\]|(vcc|exec)(_lo|_hi)?\b)")
_WRITES_NOTHING = re.compile(r"s_(?:cmp|bitcmp|cbranch|set_?pc|setreg|wait)|v_cmpx\w+_e32|\w+_(?:store|write)(?:_|2)")
_WRITES_TWO = re.compile(r"v_(?:\w+_co_|addc_|subb|mad_[iu]64_|div_scale_)")  # the second is a carry


class Instruction(NamedTuple):
    address: int
    mnemonic: str
    operands: str
    target: int | None  # of a branch
    source: str  # `FILE:LINE`, if that differs from the last instruction's

    def registers(self) -> tuple[list[str], list[str]]:
        """Those that it writes, and those that it reads. A pair counts as two."""
        count = 2 if _WRITES_TWO.match(self.mnemonic) else 1
        if _WRITES_NOTHING.match(self.mnemonic):
            count = 0
        operands = [_registers(each) for each in self.operands.split(", ")]
        written = [register for each in operands[:count] for register in each]
        return written, [register for each in operands[count:] for register in each]


@lru_cache(maxsize=1 << 12)
def _registers(operand: str) -> tuple[str, ...]:
    if not (match := _REGISTER.search(operand)):
        return ()
    if match[3]:
        return tuple(f"{match[3]}{number}" for number in range(int(match[4]), int(match[5]) + 1))
    return (f"{match[6]}_lo", f"{match[6]}_hi") if match[6] and not match[7] else (match[0],)


def parse_instructions(text: str) -> Iterator[Instruction]:
    source = ""
    for line in text.splitlines():
        if line.startswith("; ") and not line.endswith(":"):
            source = line[2:]
        elif match := _LINE.match(line):
            mnemonic, address, target = match[1], int(match[3], 16), None
            if mnemonic == "s_branch" or (
                mnemonic.startswith("s_cbranch_") and not mnemonic.endswith(("fork", "join"))
            ):
                words = int.from_bytes(bytes.fromhex(match[4][4:]), "big", signed=True)
                target = address + 4 + 4 * words
            yield Instruction(address, mnemonic, match[2].rstrip(), target, source)
            source = ""


def with_long_branches(code: Sequence[Instruction], references: Iterable[Reference]) -> list[Instruction]:
    """Beyond 128 KiB a branch is a jump to a computed address. This gives each of those its target."""
    result, place = list(code), {each.address: number for number, each in enumerate(code)}
    for reference in references:
        if place.get(reference.address) and (first := place.get(reference.start)) is not None:
            following = range(first, min(first + 8, len(code)))  # the additions, and waits between them
            jump = next((number for number in following if code[number].mnemonic in JUMPS), None)
            if jump is not None:
                result[jump] = code[jump]._replace(target=reference.address)
    return result


def successors(code: Sequence[Instruction]) -> list[list[int]]:
    """For each instruction, the numbers of those that can run next."""
    place = {each.address: number for number, each in enumerate(code)}
    found = []
    for number, each in enumerate(code, start=1):
        stops = each.mnemonic in GOTO or each.mnemonic == "s_endpgm" or number == len(code)
        following = [] if stops else [number]
        found.append([*following, place[each.target]] if each.target in place else following)
    return found


# What is known to be in each scalar register, or lane of a vector register: one half of an address.
_Held = dict[str, tuple[int, bool, int]]  # the address, whether it is yet to be loaded from the GOT, and which half


def call_targets(code: Sequence[Instruction], references: Sequence[Reference]) -> dict[int, int]:
    """The address that each call or tail call leads to, by its own address. Calls through pointers are left out.

    A callee's address may be computed long before the call, copied, and spilled to a lane. It is known at an
    instruction if it is the same on every way there.
    """
    if not (references and any(each.mnemonic in CALLS + JUMPS for each in code)):
        return {}
    by_address = {address: each for each in references for address in range(each.start, each.end, 4)}
    following = successors(code)
    before: dict[int, _Held] = {0: {}}
    pending = [0]
    while pending:
        number = pending.pop()
        after = _after(code[number], before[number], by_address.get(code[number].address))
        for each in following[number]:
            known = before.get(each)
            if known is None or not (known is after or known.items() <= after.items()):
                before[each] = after if known is None else dict(known.items() & after.items())
                pending.append(each)
    targets = {}
    for number, held in before.items():
        if code[number].mnemonic in CALLS + JUMPS:
            address = _whole_address(code[number].registers()[1], held, in_got=False)
            if address is not None:
                targets[code[number].address] = address
    return targets


def _after(instruction: Instruction, held: _Held, reference: Reference | None) -> _Held:
    """`held` is shared among instructions, so a change makes a new one."""
    if reference and instruction.address == reference.start:
        pair = instruction.registers()[0]
        return held | {each: (reference.address, reference.through_got, half) for half, each in enumerate(pair)}
    if reference or not held:
        return held
    mnemonic, (written, read) = instruction.mnemonic, instruction.registers()
    lane = instruction.operands.rpartition(", ")[2]
    new: _Held = {}
    if mnemonic == "v_writelane_b32":
        written = [f"{each}.{lane}" for each in written]
    elif mnemonic == "v_readlane_b32":
        read = [f"{each}.{lane}" for each in read]
    if mnemonic in ("s_mov_b32", "s_mov_b64", "v_writelane_b32", "v_readlane_b32"):
        new = {to: held[source] for to, source in zip(written, read, strict=False) if source in held}
    elif mnemonic.startswith("s_load_") and (address := _whole_address(read, held, in_got=True)) is not None:
        new = {each: (address, False, half) for half, each in enumerate(written)}
    if not new and held.keys().isdisjoint(written):
        return held
    return {register: value for register, value in held.items() if register not in written} | new


def _whole_address(pair: Sequence[str], held: Mapping[str, tuple[int, bool, int]], in_got: bool) -> int | None:
    halves = [held.get(each) for each in pair]
    if halves and halves[0] and halves == [(halves[0][0], in_got, 0), (halves[0][0], in_got, 1)]:
        return halves[0][0]
    return None
