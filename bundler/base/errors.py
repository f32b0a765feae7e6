"""Defines the one family of errors, and the escaping of names that go into them."""

from collections.abc import Iterator
from contextlib import contextmanager

_UPGRADE = "; upgrade hipcc-py"


class Error(Exception):
    """A failure that a user can act on. The message names the file, the cause and the cure."""


class FormatError(Error):
    """Bytes that are not what their format says they must be."""


class NewerFormat(FormatError):
    """A version of a format that came after this release. The file may well be sound."""

    @classmethod
    def of(cls, what: str, version: int, newest_known: int) -> FormatError:
        if version <= newest_known or version > 99:  # no release writes that
            return FormatError(f"{what} has the impossible version {version}")
        return cls(f"{what} has version {version}, which is newer than this hipcc-py reads ({newest_known} at most)")


class NotOpened(FormatError):
    """A file of a kind that may hold device code, and that we do not read. It may well be sound."""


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
    except NewerFormat as error:
        raise NewerFormat(f"{printable(name)}: {str(error).removesuffix(_UPGRADE)}{_UPGRADE}") from None
    except FormatError as error:
        raise FormatError(f"{printable(name)}: {error}" + (f"; {cure}" if cure else "")) from None
