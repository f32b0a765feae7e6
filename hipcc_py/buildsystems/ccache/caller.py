"""Finds the ccache that runs us. Every compile asks, so this imports nothing."""

import os
from collections.abc import Iterator
from contextlib import suppress


def calling_ccache() -> int | None:
    """Its process ID."""
    for process in _possible_callers():
        with suppress(OSError):  # another user's
            if os.path.basename(os.readlink(f"/proc/{process}/exe")).startswith("ccache"):
                return process
    return None


def _possible_callers() -> Iterator[int]:
    """A script may stand between ccache and us. From version 4.7, ccache sets a variable that gets through."""
    process = os.getppid()
    yield process
    if "CCACHE_DISABLE" not in os.environ:
        return
    with suppress(OSError):
        while process > 1:
            with open(f"/proc/{process}/stat", "rb") as file:
                process = int(file.read().rpartition(b") ")[2].split()[1])
            yield process
