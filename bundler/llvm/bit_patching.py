"""Swaps a run of bits in a bitstream for another of the same length, which moves nothing around it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Bits(NamedTuple):
    value: int
    width: int


def fixed(values: Sequence[int], width: int) -> Bits:
    return Bits(sum(value << width * place for place, value in enumerate(values)), width * len(values))


def vbr6(values: Sequence[int]) -> Bits:
    """Numbers as an unabbreviated record has them: five bits at a time, and a sixth for "more"."""
    chunks = []
    for value in values:
        while value >= 32:
            chunks.append(value & 31 | 32)
            value >>= 5
        chunks.append(value)
    return fixed(chunks, 6)


def joined(first: Bits, second: Bits) -> Bits:
    return Bits(first.value | second.value << first.width, first.width + second.width)


def replacements(data: bytes, old: Bits, new: Bits) -> Iterator[bytes]:
    """For each place that holds `old`, at any bit, the data with `new` there."""
    for shift in range(8):
        size = (shift + old.width + 7) // 8
        inner = (old.value << shift).to_bytes(size, "little")[1:-1]  # the outer bytes are shared with neighbours
        start = data.find(inner, 1) - 1
        while 0 <= start <= len(data) - size:
            window = int.from_bytes(data[start : start + size], "little")
            if window >> shift & (1 << old.width) - 1 == old.value:
                patch = (window ^ (old.value ^ new.value) << shift).to_bytes(size, "little")
                yield data[:start] + patch + data[start + size :]
            start = data.find(inner, start + 2) - 1
