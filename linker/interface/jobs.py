"""Defines jobs, which are work as data. The linker and the driver describe them, and the scheduler runs them."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error, printable

_KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGXFSZ)


class Outcome(NamedTuple):
    status: int = 0  # negative: the signal that ended the job
    stdout: bytes = b""
    stderr: bytes = b""

    @property
    def is_mishap(self) -> bool:
        """Whether the job was killed or ran out of room, which says nothing of its input."""
        return -self.status in _KILLS or (bool(self.status) and b"No space left on device" in self.stderr)

    def with_names(self, names: Mapping[str, str]) -> "Outcome":
        """The outcome with the names that users know in place of scratch paths."""
        if not (stderr := self.stderr):
            return self
        for scratch, name in names.items():
            stderr = stderr.replace(os.fsencode(scratch), os.fsencode(name))
        return self._replace(stderr=stderr)


class Declined(NamedTuple):
    """Why a shortcut was not taken."""

    reason: str


Spawn = Callable[["Job"], Outcome]


class Job(NamedTuple):
    argv: Sequence[str]
    inputs: Sequence[str] = ()  # it waits for the earlier jobs that write these
    outputs: Sequence[str] = ()
    group: str = ""  # as in clang, a failure ends the later jobs of one source file, and no others
    stdin: str | None = None
    environment: Sequence[tuple[str, str]] = ()
    label: str = ""  # what it does, for the report on time
    ends_at_diagnostic: bool = False  # nobody will read one, so the job may as well fail there and then
    is_launched: bool = False  # it only waits for another machine
    perform: Callable[["Job", Spawn], Outcome] | None = None
    """Does the job in place of a plain run of `argv`, with or without the help of other programs."""

    @property
    def program(self) -> str:
        return os.path.basename(self.argv[0])

    def run(self, spawn: Spawn) -> Outcome:
        return self.perform(self, spawn) if self.perform else spawn(self)

    def value_of(self, option: str) -> str | None:
        """The argument that follows the last `option`."""
        places = [place for place, argument in enumerate(self.argv[:-1]) if argument == option]
        return self.argv[places[-1] + 1] if places else None


class JobFailed(Error):
    """A program failed. It has said why itself, unless a signal ended it."""

    def __init__(self, job: Job, outcome: Outcome) -> None:
        self.status = outcome.status
        if outcome.status >= 0:
            cause = f"failed with exit code {outcome.status}"
        else:
            cause = f"was ended by signal {-outcome.status} ({signal.strsignal(-outcome.status)})"
            if -outcome.status == signal.SIGKILL:
                cause += "; if memory ran out, lower HIPCC_PY_JOBS"
        super().__init__(f"{printable(job.program)} {cause}")
