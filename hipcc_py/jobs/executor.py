"""Generates code in parts, here or through a launcher, and records the time."""

import itertools
import os
from collections.abc import Sequence
from contextlib import AbstractContextManager

from hipcc_py.cache.store import Store
from hipcc_py.console.progress import progress
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from .launcher import Launcher
from .runner import Runner


class LinkExecutor:
    """The linker's `Executor`."""

    def __init__(self, runner: Runner, cache: Store | None, split: str, launcher: Launcher | None) -> None:
        self.cache, self.split, self._runner, self._launcher = cache, split, runner, launcher
        self._stages = itertools.count(1)

    def path(self, name: str) -> str:
        return os.path.join(self._launcher.folder if self._launcher else self._runner.scratch.folder, name)

    def step(self, name: str) -> AbstractContextManager[None]:
        return self._runner.timeline.span(name)

    def count(self, things: str, reused: bool) -> None:
        self._runner.timeline.count(things, reused)

    def decline(self, reason: str) -> None:
        self._runner.timeline.decline(reason)

    def generate(self, jobs: Sequence[Job]) -> list[Outcome]:
        self._runner.announce(jobs)
        stage = next(self._stages)
        with progress("Generating device code" + (f", stage {stage}" if stage > 1 else ""), len(jobs)) as meter:

            def perform(job: Job, spawn: Spawn) -> Outcome:
                outcome = self._launcher.run(job, spawn) if self._launcher else spawn(job)
                meter.advance()
                return outcome

            return self._runner.run([job._replace(perform=perform) for job in jobs], elsewhere=bool(self._launcher))
