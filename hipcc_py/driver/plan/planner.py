"""Asks clang what a command would run, and passes on what it has to say."""

import shlex
from collections.abc import Sequence

from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import messages
from hipcc_py.console.errors import AlreadyReported
from hipcc_py.driver.options import settings
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.options.target_sources import Targets
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.jobs import Job, JobFailed, Outcome

from .reading import Plan, read_plan
from .steps import Step

Command = Sequence[str]


class Planner:
    def __init__(self, line: CommandLine, runner: Runner, targets: Targets) -> None:
        self._line, self._runner, self._targets = line, runner, targets
        self._answers: dict[tuple[str, ...], Outcome] = {}
        self._said: set[str] = set()

    def ask(self, commands: Sequence[Command]) -> None:
        """Put these to clang at the same time. `plan` finds the answers ready."""
        new = [command for command in dict.fromkeys(map(tuple, commands)) if command not in self._answers]
        self._answers.update(zip(new, self._runner.run(list(map(self._question, new))), strict=True))

    def plan(
        self, commands: Sequence[Command], named: Sequence[TargetId] = (), quiet: bool = False
    ) -> list[list[Step]]:
        """The steps of each command. `named` are the targets in them. With `quiet`, only errors are shown."""
        if not quiet and settings.verbosity(self._line) & settings.VERBOSE_COMMAND:
            for command in commands:
                messages.write(messages.STDOUT, f"hipcc-cmd: {shlex.join(command)}\n")
        self.ask(commands)
        plans = [self._read_answer(command, named, quiet) for command in commands]
        if any(plan.failed for plan in plans):
            raise AlreadyReported
        return [plan.steps for plan in plans]

    def _question(self, command: Command) -> Job:
        return Job([*command, "-###"])

    def _read_answer(self, command: Command, named: Sequence[TargetId], quiet: bool) -> Plan:
        plan = read_plan(outcome := self._answers[tuple(command)])
        if plan.failed and (error := self._targets.explain_refusal(plan.diagnostics, named)):
            raise error
        if plan.failed and not plan.diagnostics:
            self._runner.show([outcome])
            raise JobFailed(self._question(command), outcome)
        if not quiet and self._line.has("-###", "-v"):
            self._say_once(plan.banner)
        if plan.failed or not quiet:
            self._say_once(plan.diagnostics)
        return plan

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            messages.write(messages.STDERR, text)
