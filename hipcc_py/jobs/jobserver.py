"""Talks to make's jobserver.

Make keeps a pipe (named, from 4.4 on) that holds one byte per free job slot. We own one slot for having been
started. For each further job we read a byte, and afterwards write that same byte back.
"""

import os
import re
import stat
from contextlib import suppress

from hipcc_py.console.process_status import status_of

_MAX_ANCESTORS = 16


class Jobserver:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self._tokens: list[bytes] = []

    def try_to_acquire(self) -> bool:
        with suppress(BlockingIOError):
            self._tokens.append(os.read(self.descriptor, 1))
            return True
        return False

    def keep_only(self, count: int) -> None:
        while len(self._tokens) > count:
            os.write(self.descriptor, self._tokens.pop())


def connect(makeflags: str) -> Jobserver | int | None:
    """The jobserver that MAKEFLAGS names; else the number of jobs that it allows; else None."""
    options = makeflags.partition(" -- ")[0]
    named = re.findall(r"--jobserver-(?:auth|fds)=((?:\\.|\S)+)", options)
    if not named:
        return 1 if re.search(r"(^| )-j1( |$)", options) else None
    if named[-1].startswith("fifo:"):
        path = re.sub(r"\\(.)", r"\1", named[-1].removeprefix("fifo:"))
    elif ends := re.fullmatch(r"(\d+),(\d+)", named[-1]):
        path = _find_pipe(ends[1], ends[2])
    else:
        return 1
    with suppress(OSError):
        if stat.S_ISFIFO(os.stat(path).st_mode):
            # Opened anew, because a non-blocking flag on the inherited descriptor would reach make too.
            return Jobserver(os.open(path, os.O_RDWR | os.O_NONBLOCK))
    return 1


def _find_pipe(reader: str, writer: str) -> str:
    """Our own descriptors or, as make closes them for rules without a `+`, those of the make above us."""
    process = os.getpid()
    for _ in range(_MAX_ANCESTORS):
        if (status := status_of(process)) is None:
            break
        paths = [f"/proc/{process}/fd/{end}" for end in (reader, writer)]
        with suppress(OSError):
            if (process == os.getpid() or b"make" in status.name) and os.path.samefile(*paths):
                return paths[0]
        process = status.parent
    return ""
