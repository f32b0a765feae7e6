"""Handing a link to `linker`: the host linker's line, the device linker's flags, and a way to run jobs."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.errors import printable
from hipcc_py.bundler.output import write_chunks
from hipcc_py.bundler.processors import PROCESSORS
from hipcc_py.bundler.targets import TargetId
from hipcc_py.linker.jobs import Job, Outcome
from hipcc_py.linker.request import LinkRequest

from . import defaults
from .options import Role
from .session import Session

_NOT_FORWARDED = (Role.OURS, Role.TARGET, Role.NO_TARGET, Role.DEVICE_LINK)
_SAVE_TEMPS = ("-save-temps", "--save-temps", "-save-temps=", "--save-temps=")
_NEW_DRIVER_BY_DEFAULT_SINCE = 23
# At -O0, lld 19 keeps functions that were linked away, and crashes on them in its register usage analysis.
_O0_CRASH_UNTIL = 22
_O0_PASSES = "--lto-newpm-passes=elim-avail-extern,globaldce"


class Linking:
    """One call's link. To `linker` it is the `Driver`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        sources = session.line.sources
        self.objects = [self.scratch_path(f"{os.path.splitext(os.path.basename(each.value))[0]}.o") for each in sources]
        """Where the call's sources are to be compiled to."""
        for path in self.objects:
            write_chunks(path, [])  # clang plans only for inputs that exist
        self._jobs = session.plan([self._host_command()])[0].jobs

    def targets_of_inputs(self) -> list[TargetId]:
        from hipcc_py.linker.forecast import forecast_targets

        return forecast_targets(self._jobs[-1].argv)

    def link(self, targets: Sequence[TargetId]) -> None:
        session, line = self._session, self._session.line
        if unknown := [target.processor for target in targets if target.processor not in PROCESSORS]:
            self.device_link_commands(unknown)  # only clang can tell a typo from a processor newer than our table
        rdc = line.is_on("-fgpu-rdc", "-fno-gpu-rdc")
        if session.dry_run:
            session.execute([*(self._device_link_outline(targets) if rdc else ()), *self._jobs])
        elif line.has("--emit-static-lib", "-fopenmp-targets=") or (line.has("-r") and not rdc):
            session.execute(self._jobs)  # the device code stays in the objects, for a later link
        else:
            from hipcc_py.linker.link import link

            names = [(path, printable(source.value)) for path, source in zip(self.objects, line.sources, strict=True)]
            link(LinkRequest(self._jobs[0].argv, targets, session.policy, session.toolchain.lto_plugin, names), self)
            session.execute(self._jobs[1:])

    def scratch_path(self, name: str) -> str:
        return self._session.runner.scratch_path(name)

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        self._session.runner.announce([job for job in jobs if job.outputs])
        return self._session.runner.run(jobs)

    def show(self, outcomes: Sequence[Outcome]) -> None:
        self._session.runner.show(outcomes)

    def warn(self, message: str) -> None:
        self._session.warn(message)

    def device_link_commands(self, processors: Sequence[str]) -> dict[str, list[str]]:
        """Have clang plan the device link of an empty object, and keep the flags."""
        session, line = self._session, self._session.line
        placeholder = self.scratch_path("placeholder.o")
        write_chunks(placeholder, [])
        command = [*session.clang, "-O3", *self._classic_driver(), "-Qunused-arguments"]
        if any(source.language == "hip" for source in line.sources):  # as hipcc does, in a call that compiles too
            command += defaults.inlining_flags(line, session.toolchain)
        for argument in line.with_role(Role.OTHER, Role.OPTIMISATION):
            command += () if argument.name in (*_SAVE_TEMPS, "--cuda-host-only", "-v") else argument.words
        command += ["-fgpu-rdc", "--hip-link", *(f"--offload-arch={name}" for name in processors), placeholder]
        (plan,) = session.plan([command], [TargetId(name) for name in processors], quiet=True)
        commands = {}
        for job in plan.jobs:
            if "-flavor" in job.argv and (processor := job.values_after("-plugin-opt=mcpu=")):
                dropped = {"-o", *job.inputs, *job.outputs}
                # Clang 22's default of eight partitions would use eight threads for one job slot.
                dropped |= set() if line.has("-flto-partitions=") else {"--lto-partitions=8"}
                commands[processor[0]] = [word for word in job.argv if word not in dropped]
                if "--lto-CGO0" in job.argv and (session.toolchain.clang_major or 0) < _O0_CRASH_UNTIL:
                    commands[processor[0]].append(_O0_PASSES)
        return commands

    def _host_command(self) -> list[str]:
        """The call as a link of objects, without the options that would make clang link device code itself."""
        session, line = self._session, self._session.line
        before, after = defaults.link_flags(line, session.toolchain)
        command = [*session.clang, *before]
        objects = iter(self.objects)
        for argument in line.arguments:
            if argument.is_source:
                command.append(next(objects))
            elif argument.role not in _NOT_FORWARDED and argument.name != "--hip-link":
                command += argument.words
        if line.has("-fopenmp-targets="):
            command += [f"--offload-arch={target}" for target in session.flag_targets]
        if line.sources or line.with_role(Role.DEVICE_LINK) or line.has("--hip-link"):
            command.append("-Qunused-arguments")  # they are for the steps that this command no longer has
        return command + after

    def _classic_driver(self) -> list[str]:
        is_new = (self._session.toolchain.clang_major or 0) >= _NEW_DRIVER_BY_DEFAULT_SINCE
        return ["--no-offload-new-driver"] if is_new else []

    def _device_link_outline(self, targets: Sequence[TargetId]) -> list[Job]:
        from hipcc_py.linker.codegen import device_link_job

        commands = self.device_link_commands([target.processor for target in targets]) if targets else {}
        inputs = ["<device code of the objects and members that the link needs>"]
        return [
            device_link_job(commands[each.processor], each, inputs, f"<code object for {each}>") for each in targets
        ]
