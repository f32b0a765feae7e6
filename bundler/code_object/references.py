"""Finds what the functions and variables of a code object refer to, without disassembling it.

Code reaches data and other functions by their distance, directly or through a slot of the GOT:

    s_getpc_b64 s[0:1];  s_add_u32 s0, s0, <low half>;  s_addc_u32 s1, s1, <high half>

Data, such as a vtable, holds addresses that the loader fills in from relocations.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.base.binary import cut
from hipcc_py.bundler.base.limits import Tally
from hipcc_py.bundler.base.symbol_names import is_build_mark
from hipcc_py.bundler.elf import elf

# The opcode of s_getpc_b64 differs by generation, and newer ones put waits and a sign extension in between.
_PC_RELATIVE = re.compile(
    rb"\x00[\x1c\x1f\x47].\xbe(?:.{4}){0,3}?"
    rb"(?:.\xff.\x80(?P<low>.{4})(?:(?:.{4}){0,2}?.\xff.\x82(?P<high>.{4}))?|.[\xfe\xff].\xa9(?P<whole>.{4}))",
    re.DOTALL,
)
_TEXT = re.compile(rb"[\t\n -~]{1,4096}\0")
_LITERAL_PREFIXES = (
    *(".", "__const.", "__unnamed_", "__llvmsplit_", "switch.table."),
    *("__PRETTY_FUNCTION__.", "__func__.", "__FUNCTION__."),
)


class Reference(NamedTuple):
    start: int  # the addresses of the instructions that compute it, from s_getpc_b64 on
    end: int
    address: int  # of the thing itself, also if it is reached through the GOT
    through_got: bool


def is_literal(symbol: elf.Symbol) -> bool:
    """Such as `.str.2`, which has a symbol only if a link was split. It counts as a part of the code that uses it."""
    return symbol.name.startswith(_LITERAL_PREFIXES)


class AddressMap:
    """What lies where in a code object."""

    def __init__(self, file: elf.Elf) -> None:
        self._file = file
        sized = (each for each in file.symbols if each.size and each.type and 0 < each.shndx < elf.SHN_LORESERVE)
        self.symbols = sorted((each for each in sized if not is_build_mark(each.name)), key=lambda each: each.value)
        stored = (each.size for each in self.symbols if len(self.contents(each)))
        Tally("the symbols", len(file.data)).add(sum(stored))
        self._starts = [symbol.value for symbol in self.symbols]
        tables = [each for each in file.sections if each.type == elf.SHT_RELA and each.flags & elf.SHF_ALLOC]
        self._slots = {relocation.offset: relocation for table in tables for relocation in file.relocations(table)}
        self._slot_addresses = sorted(self._slots)
        self._dynamic = file.symbol_table(elf.SHT_DYNSYM) if self._slots else []
        self._steps = Tally("the references", len(file.data))  # symbols may be made to overlap
        self._got = file.section(".got")
        self._found_distances: dict[elf.Symbol, list[tuple[int, re.Match[bytes]]]] = {}

    def contents(self, symbol: elf.Symbol) -> memoryview:
        section = self._file.section_at(symbol.shndx)
        if section.type == elf.SHT_NOBITS:
            return self._file.data[:0]
        return cut(self._file.contents(section), symbol.value - section.addr, symbol.size, f"symbol {symbol.name!r}")

    def symbol_at(self, address: int) -> elf.Symbol | None:
        """The function or named variable that holds this address."""
        if before := bisect_right(self._starts, address):
            symbol = self.symbols[before - 1]
            if address < symbol.value + symbol.size and not is_literal(symbol):
                return symbol
        return None

    def constant_at(self, address: int) -> bytes:
        """A constant with no name has no known size. It is taken to end where the next thing begins."""
        for section in self._file.sections:
            if section.flags & elf.SHF_ALLOC and 0 <= address - section.addr < section.size:
                contents = self._file.contents(section)[address - section.addr :]
                size = self._next_border(address) - address
                text = _TEXT.match(contents)  # one string may be the end of another
                return bytes(contents[: max(size, text.end() if text else 0)]).rstrip(b"\0")
        return b""

    def references(self, function: elf.Symbol) -> Iterator[Reference]:
        for address, match in self._distances(function):
            start, end = function.value + match.start(), function.value + match.end()
            if self._got and 0 <= address - self._got.addr < self._got.size and address in self._slots:
                yield Reference(start, end, self._pointer_at(address), True)
            else:
                yield Reference(start, end, address, False)

    def used_by(self, user: elf.Symbol) -> list[elf.Symbol]:
        """The functions and variables whose addresses it holds, itself or in constants that have no name."""
        if user.type == elf.STT_OBJECT:
            addresses = self._pointers_between(user.value, user.value + user.size)
        else:  # an address inside the function itself is that of a long branch
            reached = (each.address for each in self.references(user))
            addresses = [each for each in reached if not user.value < each < user.value + user.size]
        used: dict[elf.Symbol, None] = {}
        seen = set()
        for address in addresses:  # the list grows on the way
            if address in seen:
                continue
            seen.add(address)
            if symbol := self.symbol_at(address):
                first, last = bisect_left(self._starts, symbol.value), bisect_right(self._starts, symbol.value)
                used.update(dict.fromkeys(self.symbols[first:last]))  # with its aliases
            elif self._slots:
                addresses += self._pointers_between(address, self._next_border(address))
        self._steps.add(len(addresses) + len(used))
        return list(used)

    def _distances(self, function: elf.Symbol) -> list[tuple[int, "re.Match[bytes]"]]:
        """Each address that a function reaches by its distance, and the instructions that do it."""
        if self._file.header.type != elf.ET_DYN:  # only a link fills them in
            return []
        if function not in self._found_distances:
            found = []
            for match in _PC_RELATIVE.finditer(self.contents(function)):
                if match.start() % 4 == 0:
                    distance = int.from_bytes(match["low"] or match["whole"], "little", signed=True)
                    found.append((function.value + match.start() + 4 + distance, match))
            self._found_distances[function] = found
        return self._found_distances[function]

    def _pointer_at(self, address: int) -> int:
        slot = self._slots[address]
        return slot.addend + (self._dynamic[slot.symbol].value if slot.symbol < len(self._dynamic) else 0)

    def _pointers_between(self, start: int, end: int) -> list[int]:
        slots = self._slot_addresses
        return [self._pointer_at(each) for each in slots[bisect_left(slots, start) : bisect_left(slots, end)]]

    def _next_border(self, address: int) -> int:
        following = bisect_right(self._borders, address)
        return self._borders[following] if following < len(self._borders) else address + len(self._file.data)

    @cached_property
    def _borders(self) -> list[int]:
        """The addresses at which something is known to begin."""
        functions = (each for each in self.symbols if each.type == elf.STT_FUNC)
        reached = {address for each in functions for address, _ in self._distances(each)}
        got = [self._got.addr] if self._got else []
        return sorted(reached.union(self._starts, got, (slot.addend for slot in self._slots.values())))
