"""Reads a linked file by address, whichever format says where its parts are loaded."""

from abc import ABC, abstractmethod

from .binary import decode
from .limits import Tally

_STRING_SIZES = (1 << 9, 1 << 12, 1 << 16, 1 << 20)  # tried in turn


class AddressSpace(ABC):
    def __init__(self, data: memoryview) -> None:
        self.data = data
        self._strings: dict[int, str] = {}
        self._string_sizes = Tally("the names", len(data))

    @abstractmethod
    def offset_of(self, address: int) -> int | None:
        """Where in the file an address is loaded from, if from anywhere."""

    @abstractmethod
    def imports(self, prefix: str) -> dict[int, str]:
        """The addresses that the loader fills with a symbol whose name has this prefix."""

    def at(self, address: int, size: int) -> memoryview:
        """Up to `size` bytes at an address; none if the file does not back it."""
        offset = self.offset_of(address)
        return self.data[:0] if offset is None else self.data[offset : offset + size]

    def string_at(self, address: int) -> str:
        """The C string at an address, or "" if there is none."""
        if address not in self._strings:
            for size in _STRING_SIZES:
                text, ended, _ = bytes(self.at(address, size)).partition(b"\0")
                if ended:
                    break
            self._string_sizes.add(len(text))
            self._strings[address] = decode(text) if ended else ""
        return self._strings[address]
