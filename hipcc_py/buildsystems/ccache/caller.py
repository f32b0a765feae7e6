"""Finds the ccache that runs us. Every compile asks, so this imports little."""

import os
from collections.abc import Iterator
from contextlib import suppress

from hipcc_py.console.process_status import status_of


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
    while process > 1 and (status := status_of(process)):
        yield (process := status.parent)
