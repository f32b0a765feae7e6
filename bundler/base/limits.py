"""Keeps a small file from causing a great deal of work. `docs/limits.md` has every limit.

There are two ways to try: to compress, and to name the same bytes many times.
"""

from .errors import FormatError

FREE_UNPACKED_SIZE, MAX_UNPACKED_RATIO = 1 << 30, 200  # real bundles reach some 25, as their targets are much alike
MAX_SHARING = 16
MAX_LOADS = 256  # segments; a linker makes about four
MAX_NAME_SIZE = 4096  # of an entry or a member


class Allowance:
    """How much more a file may unpack to: a fixed amount, and a multiple of the compressed bytes that it has shown."""

    def __init__(self) -> None:
        self._left, self._ratio = FREE_UNPACKED_SIZE, MAX_UNPACKED_RATIO

    @classmethod
    def for_package(cls, size: int) -> "Allowance":
        """What is compressed again inside a package earns nothing, or the ratios would multiply."""
        allowance = cls()
        allowance.earn(size)
        allowance._ratio = 0
        return allowance

    def copy(self) -> "Allowance":
        twin = Allowance()
        twin._left, twin._ratio = self._left, self._ratio
        return twin

    def admit(self, size: int, stored: int, what: str) -> None:
        """Raise unless there is room for `stored` bytes to unpack to `size`."""
        if size > self._left + self._ratio * stored:
            limit = f"{FREE_UNPACKED_SIZE >> 20} MiB plus {MAX_UNPACKED_RATIO} times its compressed size"
            raise FormatError(f"{what} would unpack to {size} bytes, which takes the file past the limit of {limit}")

    def spend(self, size: int) -> None:
        self._left -= size

    def earn(self, stored: int) -> None:
        self._left += self._ratio * stored


class Tally:
    """Adds up the sizes of parts that may share bytes, as names in a string table do, but not without end."""

    def __init__(self, what: str, holder_size: int) -> None:
        self._what, self._left = what, MAX_SHARING * holder_size

    def add(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise FormatError(f"{self._what} overlap: they add up to over {MAX_SHARING} times the data that holds them")
