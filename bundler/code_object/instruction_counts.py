"""Counts a function's instructions by class, and finds its compare-and-swap loops."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from .instructions import CALLS, GOTO, Instruction, successors


class InstructionCounts(NamedTuple):
    """As they stand in the code, not as often as they run. Each is in one class."""

    total: int = 0
    vector: int = 0
    scalar: int = 0
    matrix: int = 0
    memory: int = 0
    lds: int = 0
    scratch: int = 0
    atomics: int = 0
    waits: int = 0
    branches: int = 0
    other: int = 0  # such as bytes that llvm-objdump does not know
    compare_and_swap_loops: int = 0
    indirect_calls: int = 0


_LDS_ATOMICS = r"add|r?sub|inc|dec|min|max|and|x?or|mskor|cmpst|\w+xchg|append|consume"
# The first that matches the start of a mnemonic applies.
_CLASSES = {
    "atomics": rf"\w+_atomic_|ds_(?:pk_|cond_)?(?:{_LDS_ATOMICS})",
    "matrix": r"v_(?:mfma|smfmac|wmma|swmmac)",
    "scratch": r"(?:s_)?scratch_",
    "lds": r"l?ds_",
    "memory": r"(?:global|flat|t?buffer|image|tensor|cluster|s_load|s_store|s_buffer|s_dcache|s_prefetch)_",
    "waits": r"s_(?:wait|barrier|sleep)",
    "branches": r"s_(?:c?branch|call|set_?pc|swap_?pc|add_pc)",
    "vector": r"v_",
    "scalar": r"s_",
}
_SCRATCH_BY_BUFFER = ("gfx6", "gfx7", "gfx8", "gfx90", "gfx9-generic", "gfx10")  # later ones have scratch_load
_COMPARE_AND_SWAP = re.compile(r"cmpswap|cmpst")
_LEAVE_LOOP = ("s_andn2_b", "s_and_not1_b")
_LONGEST_RETRY = 1000  # instructions from a compare-and-swap to the end of its loop


def added(counts: Iterable[InstructionCounts]) -> InstructionCounts:
    return InstructionCounts(*map(sum, zip(*counts, strict=True)))


def count_instructions(
    code: Sequence[Instruction], processor: str, kernel_has_scratch: bool | None, direct_calls: Collection[int]
) -> InstructionCounts:
    """`kernel_has_scratch` is None for a device function. `direct_calls` has the addresses of those calls."""
    descriptor = _scratch_descriptor(code, processor, kernel_has_scratch)
    counts = Counter(
        "scratch" if descriptor and _uses_buffer(each, descriptor) else _class_of(each.mnemonic) for each in code
    )
    counts["compare_and_swap_loops"] = _count_retry_loops(code)
    counts["indirect_calls"] = sum(each.mnemonic in CALLS and each.address not in direct_calls for each in code)
    return InstructionCounts(len(code), **counts)


@lru_cache(maxsize=1 << 12)
def _class_of(mnemonic: str) -> str:
    return next((name for name, pattern in _CLASSES.items() if re.match(pattern, mnemonic)), "other")


def _uses_buffer(instruction: Instruction, descriptor: str) -> bool:
    return instruction.mnemonic.startswith("buffer_") and descriptor in instruction.operands


def _scratch_descriptor(code: Sequence[Instruction], processor: str, kernel_has_scratch: bool | None) -> str | None:
    """The registers through which buffer instructions reach scratch, as opposed to a buffer of the program's own."""
    if not processor.startswith(_SCRATCH_BY_BUFFER) or kernel_has_scratch is False:
        return None
    if kernel_has_scratch is None:
        return "s[0:3]"  # by the calling convention
    # A kernel begins by adding its wavefront's offset to the descriptor.
    additions = (re.fullmatch(r"s(\d+), s\1, s\d+", each.operands) for each in code if each.mnemonic == "s_add_u32")
    used = {name for each in code if each.mnemonic.startswith("buffer_") for name in each.operands.split(", ")}
    candidates = (f"s[{match[1]}:{int(match[1]) + 3}]" for match in additions if match)
    return next((each for each in candidates if each in used), None)


def _count_retry_loops(code: Sequence[Instruction]) -> int:
    swaps = [number for number, each in enumerate(code) if _COMPARE_AND_SWAP.search(each.mnemonic)]
    following = successors(code) if swaps else []
    return len({_end_of_retry_loop(code, following, swap) for swap in swaps} - {None})


def _end_of_retry_loop(code: Sequence[Instruction], following: Sequence[list[int]], swap: int) -> int | None:
    """The instruction at which the result of a compare-and-swap decides who goes round again, if there is one.

    Work-items leave a loop one by one, by being cleared from EXEC: `s_andn2_b64 exec, exec, DONE`.
    """
    results, number = set(code[swap].registers()[0]), swap
    for _ in range(_LONGEST_RETRY):
        if not (results and following[number]):
            return None
        number = following[number][-1 if code[number].mnemonic in GOTO else 0]
        written, read = code[number].registers()
        if results.isdisjoint(read):
            results.difference_update(written)
        elif "exec_lo" not in written:
            results.update(written)
        elif code[number].mnemonic.startswith(_LEAVE_LOOP):
            return number if _leads_to(following, number, swap) else None
    return None


def _leads_to(following: Sequence[list[int]], start: int, goal: int) -> bool:
    seen, reached = {start}, [start]
    for number in reached:  # the list grows on the way
        if number == goal:
            return True
        reached += (each for each in following[number] if each not in seen)
        seen.update(following[number])
    return False
