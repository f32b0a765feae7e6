"""The one family of errors, and the escaping of names that go into them."""

from collections.abc import Iterator
from contextlib import contextmanager


class Error(Exception):
    """A failure that a user can act on. The message names the file, the cause and the cure."""


class FormatError(Error):
    """Bytes that are not what their format says they must be."""


class TargetError(Error):
    """A target ID that is misspelt, or names a feature that its processor lacks."""


def printable(name: str) -> str:
    """Escape whatever in a name could move a terminal's cursor or break a line."""
    if name.isprintable():
        return name
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)


@contextmanager
def reading(name: str, cure: str = "") -> Iterator[None]:
    """Put a file's name, and what to do about it, on any format error raised inside."""
    try:
        yield
    except FormatError as error:
        raise FormatError(f"{printable(name)}: {error}" + (f"; {cure}" if cure else "")) from None
