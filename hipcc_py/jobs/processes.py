"""Starts programs, with no shell, and stops them all at once."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.base.folders import listing
from hipcc_py.console.errors import ToolchainError
from hipcc_py.console.process_status import status_of
from hipcc_py.console.signals import IGNORED_BY_PYTHON
from hipcc_py.linker.interface import response_files
from hipcc_py.linker.interface.jobs import Job, Outcome

from .timeline import Timeline

_LONGEST_COMMAND = 100_000  # Linux guarantees 128 KiB, with the environment
# Fewer page faults save LLVM a twentieth of its time. Only glibc from 2.35 on can ask for larger pages.
_HEAP = ("hugetlb=1", f"top_pad={16 << 20}", f"mmap_threshold={32 << 20}", f"trim_threshold={256 << 20}")
_HUGE_PAGES = {"GLIBC_TUNABLES": ":".join(f"glibc.malloc.{each}" for each in _HEAP)}


class Processes:
    """Thread-safe. Output is captured, so that the caller decides its order."""

    def __init__(self, scratch_path: Callable[[str], str], timeline: Timeline) -> None:
        self._timeline = timeline
        self._scratch_path = scratch_path
        self._running: set[int] = set()
        self._lock = threading.Lock()
        self._stopped_by = 0

    def spawn(self, job: Job) -> Outcome:
        argv = self._within_limit(job.argv)
        with ExitStack() as stack:
            detail = job.value_of("-main-file-name") or ""
            stack.enter_context(self._timeline.span(job.label or job.program, is_step=False, detail=detail))
            captures = [stack.enter_context(open(os.memfd_create("output"), "rb", buffering=0)) for _ in range(2)]
            actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_OPEN, 0, job.stdin or os.devnull, os.O_RDONLY, 0)]
            actions += [(os.POSIX_SPAWN_DUP2, file.fileno(), number) for number, file in enumerate(captures, 1)]
            if job.ends_at_diagnostic:
                reader, writer = os.pipe()
                os.close(reader)  # so writing brings SIGPIPE
                stack.callback(os.close, writer)
                actions.append((os.POSIX_SPAWN_DUP2, writer, 2))
            environment = {**_HUGE_PAGES, **os.environ, "TMPDIR": self._temporary_folder, **dict(job.environment)}
            with self._lock:
                if self._stopped_by:
                    return Outcome(-self._stopped_by)
                try:
                    pid = os.posix_spawnp(argv[0], argv, environment, file_actions=actions, setsigdef=IGNORED_BY_PYTHON)
                except OSError as error:
                    cure = "install it, or set HIP_CLANG_PATH to a complete toolchain"
                    raise ToolchainError(f"cannot run {printable(argv[0])}: {error.strerror}; {cure}") from None
                self._running.add(pid)
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)  # not reaped yet, so `stop` cannot hit a reused ID
            with self._lock:
                self._running.remove(pid)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            for file in captures:
                file.seek(0)
            return Outcome(status, *(file.readall() for file in captures))

    def stop(self, number: int) -> None:
        """Signal every program that runs and all that it has started, and start no more."""
        with self._lock:
            self._stopped_by = number
            for pid in _with_descendants(self._running):
                with suppress(OSError):
                    os.kill(pid, number)

    @cached_property
    def _temporary_folder(self) -> str:
        """Within ours, so that what a killed program leaves is removed too."""
        return os.path.dirname(self._scratch_path("any"))

    def _within_limit(self, argv: Sequence[str]) -> list[str]:
        if sum(map(len, argv)) + 9 * len(argv) < _LONGEST_COMMAND:
            return list(argv)
        return response_files.shortened(argv, self._scratch_path("arguments"))


def _with_descendants(roots: Iterable[int]) -> list[int]:
    """A process group of their own would be simpler, but would hide them from Ctrl-Z and from a kill of ours."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdecimal, listing("/proc")):
        if status := status_of(int(name)):
            children.setdefault(status.parent, []).append(int(name))
    found = list(roots)
    for pid in found:
        found += children.pop(pid, ())
    return found
