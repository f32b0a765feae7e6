"""Reads what Linux says of a process."""

from typing import NamedTuple


class ProcessStatus(NamedTuple):
    name: bytes
    state: bytes
    parent: int


def status_of(process: int) -> ProcessStatus | None:
    """None if it is gone."""
    try:
        with open(f"/proc/{process}/stat", "rb") as file:
            start, _, rest = file.read().rpartition(b") ")
        state, parent, *_ = rest.split()
    except (OSError, ValueError):
        return None
    return ProcessStatus(start.partition(b"(")[2], state, int(parent))


def is_running(process: int) -> bool:
    """Whether a process exists, and is neither suspended nor dead."""
    status = status_of(process)
    return status is not None and status.state not in (b"T", b"t", b"Z")
