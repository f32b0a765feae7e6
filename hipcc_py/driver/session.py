"""What the steps of one call share: the command line, the toolchain, and a way to run jobs."""

import os
from collections.abc import Sequence
from functools import cached_property

from hipcc_py import environment, messages
from hipcc_py.bundler.errors import printable
from hipcc_py.bundler.targets import TargetId, parse_target
from hipcc_py.cache.store import Store, open_store
from hipcc_py.errors import AlreadyReported, UsageError
from hipcc_py.jobs.runner import Runner, format_command
from hipcc_py.jobs.workshop import Workshop
from hipcc_py.linker.jobs import Job, JobFailed, Outcome
from hipcc_py.linker.request import Policy
from hipcc_py.toolchain.gpus import machine_processors
from hipcc_py.toolchain.installation import Toolchain

from . import defaults, targets
from .command_line import CommandLine
from .plan import Plan, planning_job, read_plan

VERBOSE_COMMAND, VERBOSE_PATHS, VERBOSE_ARGUMENTS = 1, 2, 4


class Session:
    def __init__(self, line: CommandLine, toolchain: Toolchain, runner: Runner) -> None:
        self.line, self.toolchain, self.runner = line, toolchain, runner
        self.dry_run = line.has("-###")
        self.policy = _policy(line, toolchain)
        self._said: set[str] = set()
        self._answers: dict[tuple[str, ...], Outcome] = {}

    @cached_property
    def clang(self) -> list[str]:
        return [*defaults.clang_command(self.toolchain), *defaults.if_needed(defaults.locating_flags(self.toolchain))]

    @cached_property
    def cache(self) -> Store | None:
        return open_store()

    @cached_property
    def workshop(self) -> Workshop:
        split = self.line.value("--hipcc-link=") or "safe"
        if split not in ("safe", "fine", "whole"):
            raise UsageError(f"--hipcc-link={printable(split)} is none of safe, fine and whole")
        return Workshop(self.runner, self.cache, split, self.warn)

    def report_time(self) -> None:
        if asked := self.line.last("--hipcc-time", "--hipcc-time="):
            messages.write(messages.STDERR, self.runner.timeline.summary())
            if asked.value:
                self.runner.timeline.write_trace(asked.value)

    @cached_property
    def flag_targets(self) -> list[TargetId]:
        return targets.from_flags(self.line, self.machine_targets)

    def machine_targets(self) -> list[TargetId]:
        return [parse_target(name) for name in machine_processors(self.toolchain.rocm_path, self.runner.run)]

    def plan(
        self,
        commands: Sequence[Sequence[str]],
        named: Sequence[TargetId] = (),
        quiet: bool = False,
        ahead: Sequence[Sequence[str]] = (),
    ) -> list[Plan]:
        """Ask clang what each command would run. `named` are the targets in them.

        The commands in `ahead` are asked about at the same time, for a later call.
        """
        if not quiet and verbosity(self.line) & VERBOSE_COMMAND:
            for command in commands:
                messages.write(messages.STDOUT, f"hipcc-cmd: {as_shell_text(command)}\n")
        asked = {tuple(each): planning_job(each, self.runner.scratch.folder) for each in (*commands, *ahead)}
        new = [command for command in asked if command not in self._answers]
        self._answers.update(zip(new, self.runner.run([asked[command] for command in new]), strict=True))
        jobs = [asked[tuple(command)] for command in commands]
        outcomes = [self._answers[tuple(command)] for command in commands]
        plans = [read_plan(outcome) for outcome in outcomes]
        for job, outcome, plan in zip(jobs, outcomes, plans, strict=True):
            by_flag = bool(self.flag_targets)
            if plan.failed and (error := targets.explain_refusal(plan.diagnostics, named, job.argv[0], by_flag)):
                raise error
            if plan.failed and not plan.diagnostics:
                self.runner.show([outcome])
                raise JobFailed(job, outcome)
            if self.dry_run or self.runner.verbose:
                self._say_once(plan.banner if not quiet else "")
            if plan.failed or not quiet:
                self._say_once(plan.diagnostics)
        if any(plan.failed for plan in plans):
            raise AlreadyReported
        return plans

    def execute(self, jobs: Sequence[Job]) -> None:
        if not self.dry_run:
            self.runner.run_graph(jobs)
            return
        for job in jobs:
            messages.write(messages.STDERR, format_command(job.argv, always_quote=True))

    def warn(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            messages.warn(message)

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            messages.write(messages.STDERR, text)


def verbosity(line: CommandLine) -> int:
    flag = _number(line, "--hipcc-verbose=")
    return environment.number("HIPCC_VERBOSE", least=0) or 0 if flag is None else flag


def limit_jobs(line: CommandLine) -> None:
    """`-parallel-jobs`, an option of AMD's clang, is another way to set `HIPCC_PY_JOBS`."""
    if line.value("-parallel-jobs=") != "jobserver" and (count := _number(line, "-parallel-jobs=")):
        os.environ["HIPCC_PY_JOBS"] = environment.text("HIPCC_PY_JOBS") or str(count)


def as_shell_text(words: Sequence[str]) -> str:
    import shlex

    return shlex.join(words)


def _policy(line: CommandLine, toolchain: Toolchain) -> Policy:
    verify = line.value("--hipcc-verify=")
    if verify not in (None, "on", "strict", "off"):
        raise UsageError(f"--hipcc-verify={printable(verify or '')} is none of on, strict and off")
    level = _number(line, "--offload-compression-level=")
    compress = line.is_on("--offload-compress", "--no-offload-compress")
    return Policy(toolchain.runtime, compress, level and min(level, 22), verify or "on")


def _number(line: CommandLine, option: str) -> int | None:
    value = line.value(option)
    if value is not None and not (value.isdecimal() and len(value) < 19):
        raise UsageError(f"{option}{printable(value)} is not a whole number")
    return None if value is None else int(value)
