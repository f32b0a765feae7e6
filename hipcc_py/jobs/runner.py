"""Runs jobs for one call of the command, and shows what they say."""

import os
import re
from collections.abc import Sequence

from hipcc_py.console.errors import AlreadyReported
from hipcc_py.console.messages import STDERR, STDOUT, write
from hipcc_py.linker.interface.jobs import Job, JobFailed, Outcome, Spawn

from .diagnostics import Deduplicator
from .scheduler import Scheduler
from .scratch import Scratch
from .timeline import Timeline


class Runner:
    """A context manager, which removes the scratch folder at its end."""

    def __init__(self, verbose: bool = False) -> None:
        self.verbose = verbose
        self.timeline = Timeline()
        self._scheduler = Scheduler(self.scratch_path, self.timeline)

    def __enter__(self) -> "Runner":
        self.scratch = Scratch()
        return self

    def __exit__(self, *_: object) -> None:
        self.scratch.remove()

    def scratch_path(self, name: str) -> str:
        return self.scratch.path(name)

    def run(self, jobs: Sequence[Job], elsewhere: bool = False) -> list[Outcome]:
        """Run independent jobs, and show nothing. A running job may ask for this too."""
        outcomes: list[Outcome] = []
        self._scheduler.run(jobs, lambda _, outcome: outcomes.append(outcome), elsewhere)
        return outcomes

    def run_graph(self, jobs: Sequence[Job], elsewhere: bool = False) -> None:
        """Run jobs that depend on each other, and show their output as if they had run one by one."""
        filters: dict[str, Deduplicator] = {}
        failures: list[tuple[Job, Outcome]] = []

        def report(job: Job, outcome: Outcome) -> None:
            self.announce(commands.pop(id(job), [job]))
            self._show(outcome, filters.setdefault(job.group, Deduplicator()))
            if outcome.status:
                failures.append((job, outcome))

        commands: dict[int, list[Job]] = {}
        if self.verbose:
            jobs = [_recorded(job, commands) for job in jobs]
        self._scheduler.run(jobs, report, elsewhere)
        for job, outcome in failures:
            if outcome.status != 1 or not outcome.stderr:
                raise JobFailed(job, outcome)
        if failures:
            raise AlreadyReported

    def show(self, outcomes: Sequence[Outcome]) -> None:
        repeats = Deduplicator()
        for outcome in outcomes:
            self._show(outcome, repeats)

    def announce(self, jobs: Sequence[Job]) -> None:
        """Under `-v`, print commands as clang does. CMake reads the linker's line from them."""
        if not self.verbose:
            return
        for job in jobs:
            write(STDERR, format_command(job.argv, always_quote=False))

    def _show(self, outcome: Outcome, repeats: Deduplicator) -> None:
        write(STDOUT, outcome.stdout)
        write(STDERR, outcome.stderr if self.verbose else repeats.fresh_part(outcome.stderr))


def _recorded(job: Job, commands: dict[int, list[Job]]) -> Job:
    """The job, which notes the commands that it runs in place of its own."""
    if job.perform is None or job.argv[0] == "hipcc-py":
        return job
    ran: list[Job] = []

    def perform(_: Job, spawn: Spawn) -> Outcome:
        def noting(command: Job) -> Outcome:
            ran.append(command)
            return spawn(command)

        return job.run(noting)

    commands[id(recorded := job._replace(perform=perform))] = ran
    return recorded


def format_command(argv: Sequence[str], always_quote: bool) -> bytes:
    def quoted(argument: str, always: bool) -> str:
        escaped = re.sub(r'(["\\$])', r"\\\1", argument)
        return f'"{escaped}"' if always or escaped != argument or " " in argument else argument

    return os.fsencode("".join(f" {quoted(each, always_quote or not n)}" for n, each in enumerate(argv)) + "\n")
