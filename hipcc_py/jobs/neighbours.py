"""Lets one user's calls share the machine where no jobserver does it, as under Ninja.

Each call holds a read lock on as many bytes of /dev/zero as it runs jobs, at an offset of its own. So there is no file
to clean up, and the kernel forgets a call that is killed. One that is suspended is not counted.
"""

import fcntl
import os
import struct
import zlib
from contextlib import suppress

from hipcc_py.console.process_status import is_running

_LOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, process
_BYTES_PER_CALL, _BYTES_PER_POOL = 1 << 12, 1 << 34


class Neighbours:
    def __init__(self) -> None:
        # Calls that are pinned to other CPUs, as in another Slurm job, do not compete with us.
        pool = zlib.crc32(ascii((os.getuid(), os.environ.get("HOME"), sorted(os.sched_getaffinity(0)))).encode())
        self._start = (pool >> 4) * _BYTES_PER_POOL
        self._own = self._start + os.getpid() * _BYTES_PER_CALL
        self._descriptor = -1
        with suppress(OSError):
            self._descriptor = os.open("/dev/zero", os.O_RDONLY)

    def announce(self, jobs: int) -> None:
        """Say how many jobs this call runs."""
        with suppress(OSError, ValueError):
            if jobs:
                fcntl.lockf(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, jobs, self._own)
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN, _BYTES_PER_CALL - jobs, self._own + jobs)

    def running_jobs(self) -> int:
        """Those of the other calls. Where locks do not work, none are seen."""
        total, spans = 0, [(self._start, self._start + _BYTES_PER_POOL)]
        with suppress(OSError, ValueError):
            while spans:
                start, end = spans.pop()
                question = _LOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, start, end - start, 0)
                kind, _, at, length, process = _LOCK.unpack(fcntl.fcntl(self._descriptor, fcntl.F_GETLK, question))
                if kind != fcntl.F_UNLCK and 0 < length <= _BYTES_PER_CALL:
                    total += length if is_running(process) else 0
                    spans += [span for span in ((start, at), (at + length, end)) if span[0] < span[1]]
        return total
