"""Computes digests of a code object's functions and variables that do not depend on where each one lies.

The same kernel has other bytes in another link, because it reaches data and functions by their distance:

    s_getpc_b64 s[0:1];  s_add_u32 s0, s0, <low half>;  s_addc_u32 s1, s1, <high half>

So each such distance is replaced by the name of what it leads to.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from hashlib import blake2b

from hipcc_py.bundler.base.binary import cut, encode
from hipcc_py.bundler.base.limits import Tally
from hipcc_py.bundler.base.symbol_names import is_build_mark, stable_name
from hipcc_py.bundler.elf import elf

from .code_object import CodeObject

# The opcode of s_getpc_b64 differs by generation, and newer ones put waits and a sign extension in between.
_PC_RELATIVE = re.compile(
    rb"\x00[\x1c\x1f\x47].\xbe(?:.{4}){0,3}?"
    rb"(?:.\xff.\x80(?P<low>.{4})(?:(?:.{4}){0,2}?.\xff.\x82(?P<high>.{4}))?|.[\xfe\xff].\xa9(?P<whole>.{4}))",
    re.DOTALL,
)
_TEXT = re.compile(rb"[\t\n -~]{1,4096}\0")
_DESCRIPTOR_MODES = 24  # before this lie sizes that are compared by name, and the distance to the code


def fingerprint_of(data: bytes | memoryview) -> bytes:
    return blake2b(data, digest_size=12).digest()


def fingerprints(code: CodeObject) -> Iterator[tuple[elf.Symbol, bytes]]:
    """Each function and variable, and its digest. A kernel's covers the modes in its descriptor."""
    layout = _Layout(code.elf)
    descriptors = {each.name.removesuffix(".kd"): each for each in layout.symbols if each.name.endswith(".kd")}
    for symbol in layout.symbols:
        if symbol.type == elf.STT_OBJECT:
            if not (symbol.name.endswith(".kd") or _is_literal(symbol)):
                yield symbol, fingerprint_of(layout.contents(symbol))
        else:
            modes = layout.contents(descriptors[symbol.name])[_DESCRIPTOR_MODES:] if symbol.name in descriptors else b""
            yield symbol, fingerprint_of(layout.movable_code(symbol) + modes)


def _is_literal(symbol: elf.Symbol) -> bool:
    """Such as `.str.2`, which has a symbol only if a link was split. It counts as a part of the code that uses it."""
    return symbol.name.startswith(
        (
            ".",
            "__const.",
            "__unnamed_",
            "__llvmsplit_",
            "__PRETTY_FUNCTION__.",
            "__func__.",
            "__FUNCTION__.",
            "switch.table.",
        )
    )


class _Layout:
    def __init__(self, file: elf.Elf) -> None:
        self._file = file
        sized = (each for each in file.symbols if each.size and each.type and 0 < each.shndx < elf.SHN_LORESERVE)
        self.symbols = sorted((each for each in sized if not is_build_mark(each.name)), key=lambda each: each.value)
        stored = (each.size for each in self.symbols if len(self.contents(each)))
        Tally("the symbols", len(file.data)).add(sum(stored))
        self._constants: dict[int, bytes] = {}
        self._starts = [symbol.value for symbol in self.symbols]
        tables = [each for each in file.sections if each.type == elf.SHT_RELA and each.flags & elf.SHF_ALLOC]
        self._slots = {relocation.offset: relocation for table in tables for relocation in file.relocations(table)}
        self._dynamic = file.symbol_table(elf.SHT_DYNSYM) if self._slots else []
        functions = (each for each in self.symbols if each.type == elf.STT_FUNC)
        reached = {address for each in functions for address, _ in self._distances(each)}
        self._borders = sorted(reached.union(self._starts, (slot.addend for slot in self._slots.values())))

    def contents(self, symbol: elf.Symbol) -> memoryview:
        section = self._file.section_at(symbol.shndx)
        if section.type == elf.SHT_NOBITS:
            return self._file.data[:0]
        return cut(self._file.contents(section), symbol.value - section.addr, symbol.size, f"symbol {symbol.name!r}")

    def movable_code(self, symbol: elf.Symbol) -> bytes:
        code, names = bytearray(self.contents(symbol)), []
        for address, match in self._distances(symbol):
            names.append(self._name_at(address))
            for start, end in (match.span(field) for field in ("low", "high", "whole") if match[field]):
                code[start:end] = bytes(end - start)
        return b"\0".join([code, *names])

    def _distances(self, symbol: elf.Symbol) -> Iterator[tuple[int, "re.Match[bytes]"]]:
        """Each address that a function reaches by its distance, and the instructions that do it."""
        for match in _PC_RELATIVE.finditer(self.contents(symbol)) if self._file.header.type == elf.ET_DYN else ():
            if match.start() % 4 == 0:
                distance = int.from_bytes(match["low"] or match["whole"], "little", signed=True)
                yield symbol.value + match.start() + 4 + distance, match

    def _name_at(self, address: int) -> bytes:
        if slot := self._slots.get(address):  # of the GOT
            if 0 < slot.symbol < len(self._dynamic):
                return encode(stable_name(self._dynamic[slot.symbol].name))
            address = slot.addend
        if before := bisect_right(self._starts, address):
            symbol = self.symbols[before - 1]
            if address < symbol.value + symbol.size and not _is_literal(symbol):
                return encode(f"{stable_name(symbol.name)}+{address - symbol.value}")
        if address not in self._constants:
            self._constants[address] = fingerprint_of(self._constant_at(address))
        return self._constants[address]

    def _constant_at(self, address: int) -> bytes:
        """A constant with no name has no known size. It is taken to end where the next thing begins."""
        for section in self._file.sections:
            if section.flags & elf.SHF_ALLOC and 0 <= address - section.addr < section.size:
                contents = self._file.contents(section)[address - section.addr :]
                following = self._borders[(at := bisect_right(self._borders, address)) : at + 1]
                size = following[0] - address if following else len(contents)
                text = _TEXT.match(contents)  # one string may be the end of another
                return bytes(contents[: max(size, text.end() if text else 0)]).rstrip(b"\0")
        return b""
