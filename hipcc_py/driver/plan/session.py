"""Holds what the steps of one call share: the command line, the toolchain, a way to run jobs, and the files to come."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import refuse_overwriting, staged
from hipcc_py.cache import statistics
from hipcc_py.cache.digests import Digests
from hipcc_py.cache.store import Store, open_store
from hipcc_py.console import messages
from hipcc_py.driver.options import defaults, settings
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.options.table import Role
from hipcc_py.driver.options.target_sources import Targets
from hipcc_py.jobs.launcher import Launcher, open_launcher
from hipcc_py.jobs.runner import Runner, format_command
from hipcc_py.linker.interface.jobs import Job
from hipcc_py.toolchain.installation import Toolchain

from .planner import Planner


@contextmanager
def open_session(line: CommandLine, toolchain: Toolchain) -> Iterator["Session"]:
    with Runner(verbose=line.has("-v")) as runner, ExitStack() as outputs:
        session = Session(line, toolchain, runner, outputs)
        try:
            yield session
        finally:
            if runner.timeline.counts or runner.timeline.declines:
                statistics.record(session.cache, runner.timeline.counts, runner.timeline.declines)


class Session:
    def __init__(self, line: CommandLine, toolchain: Toolchain, runner: Runner, outputs: ExitStack) -> None:
        self.line, self.toolchain, self.runner = line, toolchain, runner
        self.dry_run = line.has("-###")
        self.policy = settings.policy(line, toolchain)
        self.targets = Targets(line, toolchain, runner)
        self.planner = Planner(line, runner, self.targets)
        runner.timeline.is_wanted = line.has("--hipcc-time", "--hipcc-time=")
        self._outputs = outputs
        self._staged: dict[str, str] = {}
        self._warnings: set[str] = set()
        self._trace = self.stage(path) if (path := line.value("--hipcc-time=")) else None

    @cached_property
    def clang(self) -> list[str]:
        if self.line.clang:
            named = (each for each in self.line.arguments if each.name in ("--rocm-path=", "--hip-path="))
            return [self.line.clang, *defaults.if_needed([word for each in named for word in each.words])]
        return [*defaults.clang_command(self.toolchain), *defaults.if_needed(defaults.locating_flags(self.toolchain))]

    @cached_property
    def cache(self) -> Store | None:
        return open_store()

    @cached_property
    def digests(self) -> Digests:
        return Digests(self.cache)

    @cached_property
    def launcher(self) -> Launcher | None:
        return None if self.dry_run else open_launcher(self.runner, self.cache, self.digests, self.warn)

    def stage(self, output: str) -> str:
        """Where to write a file that is to get the name `output` once the whole call has succeeded."""
        if self.dry_run or output == "-" or output in self._staged.values():
            return output
        if output not in self._staged:
            self.refuse_if_input(output)
            self._staged[output] = self._outputs.enter_context(staged(output))
        return self._staged[output]

    def refuse_if_input(self, output: str) -> None:
        named = (argument.value for argument in self.line.with_role(Role.INPUT))
        refuse_overwriting([output], (*named, *self.line.response_files))

    def execute(self, jobs: Sequence[Job], elsewhere: bool = False) -> None:
        if not self.dry_run:
            self.runner.run_graph(jobs, elsewhere)
            return
        for job in jobs:
            messages.write(messages.STDERR, format_command(job.argv, always_quote=True))

    def warn(self, message: str) -> None:
        if message not in self._warnings:
            self._warnings.add(message)
            messages.warn(message)

    def report_time(self) -> None:
        if self.runner.timeline.is_wanted:
            messages.write(messages.STDERR, self.runner.timeline.summary())
        try:
            if self._trace:
                self.runner.timeline.write_trace(self._trace)
        except Error as error:
            self.warn(str(error))  # a link's output is in place by now
