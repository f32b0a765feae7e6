"""Computes digests of a code object's functions and variables that do not depend on where each one lies.

The same kernel has other bytes in another link, because it reaches data and functions by their distance. So each such
distance is replaced by the name of what it leads to.
"""

from collections.abc import Iterator
from hashlib import blake2b

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.base.symbol_names import stable_name
from hipcc_py.bundler.elf import elf

from .code_object import CodeObject
from .references import AddressMap, is_literal

_DESCRIPTOR_MODES = 24  # before this lie sizes that are compared by name, and the distance to the code


def fingerprint_of(data: bytes | memoryview) -> bytes:
    return blake2b(data, digest_size=12).digest()


def fingerprints(code: CodeObject) -> Iterator[tuple[elf.Symbol, bytes]]:
    """Each function and variable, and its digest. A kernel's covers the modes in its descriptor."""
    layout = _NamedAddresses(code.elf)
    descriptors = {each.name.removesuffix(".kd"): each for each in layout.symbols if each.name.endswith(".kd")}
    for symbol in layout.symbols:
        if symbol.type == elf.STT_OBJECT:
            if not (symbol.name.endswith(".kd") or is_literal(symbol)):
                yield symbol, fingerprint_of(layout.contents(symbol))
        else:
            modes = layout.contents(descriptors[symbol.name])[_DESCRIPTOR_MODES:] if symbol.name in descriptors else b""
            yield symbol, fingerprint_of(layout.movable_code(symbol) + modes)


class _NamedAddresses(AddressMap):
    def __init__(self, file: elf.Elf) -> None:
        super().__init__(file)
        self._constants: dict[int, bytes] = {}

    def movable_code(self, symbol: elf.Symbol) -> bytes:
        code, names = bytearray(self.contents(symbol)), []
        for address, match in self._distances(symbol):
            names.append(self._name_at(address))
            for field in ("low", "high", "whole"):
                start, end = match.span(field)  # empty for a field that is not there
                code[start:end] = bytes(end - start)
        return b"\0".join([code, *names])

    def _name_at(self, address: int) -> bytes:
        if slot := self._slots.get(address):  # of the GOT
            if 0 < slot.symbol < len(self._dynamic):
                return encode(stable_name(self._dynamic[slot.symbol].name))
            address = slot.addend
        if symbol := self.symbol_at(address):
            return encode(f"{stable_name(symbol.name)}+{address - symbol.value}")
        if address not in self._constants:
            self._constants[address] = fingerprint_of(self.constant_at(address))
        return self._constants[address]
