"""Generates code in parts, here or through a launcher, and records the time."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cached_property

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.temporary_folders import has_room
from hipcc_py.cache.store import Store
from hipcc_py.console import environment
from hipcc_py.console.progress import progress
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from .launcher import launched
from .runner import Runner

_LAUNCHER = "HIPCC_PY_LAUNCHER"


class Executor:
    """The linker's `Executor`."""

    def __init__(
        self, runner: Runner, cache: Store | None, split: str, warn: Callable[[str], None], shows_progress: bool = True
    ) -> None:
        self.cache, self.split, self._shows_progress = cache, split, shows_progress
        self._runner, self._warn = runner, warn
        self._launcher = environment.words(_LAUNCHER)

    def path(self, name: str) -> str:
        return os.path.join(self._shared_folder or self._runner.scratch.folder, name)

    def step(self, name: str) -> AbstractContextManager[None]:
        return self._runner.timeline.span(name)

    def count(self, things: str, reused: bool) -> None:
        self._runner.timeline.count(things, reused)

    def remark(self, text: str) -> None:
        self._runner.timeline.remark(text)

    def generate(self, jobs: Sequence[Job]) -> list[Outcome]:
        self._runner.announce(jobs)
        if not jobs or not self._shared_folder:
            return self._run(jobs, elsewhere=False)
        outcomes = self._run([launched(job, self._launcher) for job in jobs], elsewhere=True)
        failed = [number for number, outcome in enumerate(outcomes) if outcome.status]
        again = self._run([jobs[number] for number in failed], elsewhere=False)
        if recovered := [number for number, outcome in zip(failed, again, strict=True) if not outcome.status]:
            first = outcomes[recovered[0]]
            cause = os.fsdecode(first.stderr).strip().rpartition("\n")[2] or f"status {first.status}"
            where = f"{len(recovered)} of {len(jobs)} job(s), which ran on this machine instead"
            self._warn(f"the launcher in {_LAUNCHER} failed for {where}: {printable(cause)}")
        for number, outcome in zip(failed, again, strict=True):
            outcomes[number] = outcome
        return outcomes

    def _run(self, jobs: Sequence[Job], elsewhere: bool) -> list[Outcome]:
        if not self._shows_progress:
            return self._runner.run(jobs, elsewhere)
        with progress("Generating device code", len(jobs)) as meter:

            def counted(job: Job) -> Job:
                def perform(_: Job, spawn: Spawn) -> Outcome:
                    outcome = job.perform(job, spawn) if job.perform else spawn(job)
                    meter.advance()
                    return outcome

                return job._replace(perform=perform)

            return self._runner.run(list(map(counted, jobs)), elsewhere)

    @cached_property
    def _shared_folder(self) -> str | None:
        """A folder that launched jobs can reach, if there is a launcher."""
        if not self._launcher:
            return None
        try:
            if self.cache:
                os.makedirs(parent := self.cache.folder_of("work"), exist_ok=True)
                if has_room(parent):
                    return self._runner.scratch.add_folder_in(parent)
        except (OSError, Error):
            pass
        needs = "a writable cache folder with room, which all machines share (HIPCC_PY_CACHE)"
        self._warn(f"{_LAUNCHER} is not used: it needs {needs}")
        return None
