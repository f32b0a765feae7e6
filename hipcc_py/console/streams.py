"""Guards the standard streams, which whoever started us may have closed, filled or made non-blocking."""

import io
import os
import sys
from typing import TYPE_CHECKING

from . import messages

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer


def open_closed_streams() -> None:
    """On the null device. Otherwise the next file that we open would become one of them."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
            setattr(sys, name, os.fdopen(descriptor, "w" if descriptor else "r", closefd=False))


def read_start(path: str, size: int) -> bytes:
    """At most `size` bytes of a file or, for `-`, of standard input."""
    with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        return file.read(size)


def guard_stdout() -> None:
    """Make `print` write as `messages` does, so that a failure is an error that names standard output."""
    buffer = io.BufferedWriter(_Stdout())
    sys.stdout = io.TextIOWrapper(buffer, sys.stdout.encoding, sys.stdout.errors, line_buffering=sys.stdout.isatty())


class _Stdout(io.RawIOBase):
    name = "<stdout>"
    _has_failed = False

    def fileno(self) -> int:
        return messages.STDOUT

    def isatty(self) -> bool:
        return os.isatty(messages.STDOUT)

    def writable(self) -> bool:
        return True

    def write(self, data: "ReadableBuffer", /) -> int:
        contents = bytes(data)
        if not self._has_failed:  # what is left in the buffer would fail again, at exit
            self._has_failed = True
            messages.write(messages.STDOUT, contents)
            self._has_failed = False
        return len(contents)
