"""Writes what hipcc-py itself says on standard error, in clang's style."""

import os
import select
from contextlib import suppress

from .errors import StreamError

STDOUT, STDERR = 1, 2
_COLOURS = {"error": "\033[0;1;31m", "warning": "\033[0;1;35m"}


def on_terminal() -> bool:
    return os.isatty(STDERR) and os.environ.get("TERM", "dumb") != "dumb"


def terminal_has_colour() -> bool:
    return on_terminal() and not os.environ.get("NO_COLOR")


def write(descriptor: int, data: bytes | str) -> None:
    """Write unbuffered, so that our lines and those of other programs stay in order."""
    rest = memoryview(os.fsencode(data))
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:  # whoever shares the pipe made it non-blocking
            select.select([], [descriptor], [])
        except BrokenPipeError:
            raise
        except OSError as error:
            stream = "output" if descriptor == STDOUT else "error"
            raise StreamError(f"cannot write to standard {stream}: {error.strerror}; send it elsewhere") from None


def note(message: str) -> None:
    with suppress(OSError, StreamError):  # with nowhere to say it, the exit status must still be right
        write(STDERR, f"hipcc-py: {message}\n")


def warn(message: str) -> None:
    _say("warning", message)


def error(message: str) -> None:
    _say("error", message)


def _say(severity: str, message: str) -> None:
    label = f"{_COLOURS[severity]}{severity}:\033[0m" if terminal_has_colour() else f"{severity}:"
    note(f"{label} {message}")
