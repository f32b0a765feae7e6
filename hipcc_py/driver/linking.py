"""Handing a link to `linker`: the host linker's line, the device linker's flags, and a way to run jobs."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from hipcc_py import messages
from hipcc_py.bundler.elf_writer import Chunks
from hipcc_py.bundler.errors import printable
from hipcc_py.bundler.output import write_chunks
from hipcc_py.bundler.processors import PROCESSORS
from hipcc_py.bundler.targets import TargetId
from hipcc_py.errors import UsageError
from hipcc_py.linker.jobs import Job, Outcome
from hipcc_py.linker.request import LinkRequest

from . import defaults, linker_wrapper
from .options import Role
from .saved_temps import DEVICE, SAVE_TEMPS, save_device_link, stem, temps_folder
from .session import Session

if TYPE_CHECKING:
    from hipcc_py.linker.resolve import Resolution

_NOT_FORWARDED = (Role.OURS, Role.TARGET, Role.NO_TARGET, Role.DEVICE_LINK, Role.STAGE)
_OUTPUT_KINDS = ("--emit-static-lib", "--gpu-bundle-output", "--no-gpu-bundle-output", "--offload-link")
_NEW_DRIVER_BY_DEFAULT_SINCE = 23
# At -O0, lld 19 keeps functions that were linked away, and crashes on them in its register usage analysis.
_O0_CRASH_UNTIL = 22
_O0_PASSES = "--lto-newpm-passes=elim-avail-extern,globaldce"


class Linking:
    """One call's link. To `linker` it is the `Driver`."""

    def __init__(self, session: Session) -> None:
        self._session, self.workshop = session, session.workshop
        sources = session.line.sources
        if sources and session.line.has("--device-link"):
            name = printable(sources[0].value)
            raise UsageError(f"--device-link takes objects and archives; compile {name} with -fgpu-rdc -c first")
        self._is_rdc = session.line.is_on("-fgpu-rdc", "-fno-gpu-rdc")
        self.objects = [self.scratch_path(f"{stem(each.value)}.o") for each in sources]
        """Where the call's sources are to be compiled to."""
        for path in self.objects:
            write_chunks(path, [])  # clang plans only for inputs that exist
        self._jobs = session.plan([self._host_command()])[0].jobs
        self._is_for_clang = self._leaves_device_code_to_clang()
        if not self._is_for_clang:
            self._jobs = [
                linker_wrapper.unwrapped(job) if linker_wrapper.is_wrapped(job) else job for job in self._jobs
            ]

    def targets_of_inputs(self) -> list[TargetId]:
        from hipcc_py.linker.forecast import forecast_targets

        return forecast_targets(self._jobs[-1].argv)

    def link(self, targets: Sequence[TargetId]) -> None:
        session, line = self._session, self._session.line
        if unknown := [target.processor for target in targets if target.processor not in PROCESSORS]:
            self.device_link_commands(unknown)  # only clang can tell a typo from a processor newer than our table
        if session.dry_run:
            outline = self._device_link_outline(targets) if self._is_rdc or self._skips_host_link else []
            session.execute(outline if self._skips_host_link else [*outline, *self._jobs])
        elif self._is_for_clang:
            session.execute(self._jobs)
        else:
            names = [(path, printable(source.value)) for path, source in zip(self.objects, line.sources, strict=True)]
            self._perform(LinkRequest(self._jobs[0].argv, targets, session.policy, session.toolchain.lto_plugin, names))

    def host_compiler(self) -> list[str]:
        machine = self._session.line.with_role(Role.MACHINE)
        return [self._session.toolchain.clang, *(word for argument in machine for word in argument.words)]

    def resolved(self, resolution: "Resolution") -> None:
        if names := self._session.line.values("--hipcc-why="):
            from hipcc_py.linker.why import explain

            messages.write(messages.STDOUT, explain(names, resolution))

    def linked(self, resolution: "Resolution", bundle: Chunks, objects: Sequence[str]) -> None:
        if (folder := temps_folder(self._session.line)) is not None:
            save_device_link(resolution, bundle, objects, folder, self)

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
        for argument in line.with_role(Role.OTHER, Role.MACHINE, Role.OPTIMISATION):
            command += (
                () if argument.name in (*SAVE_TEMPS, *_OUTPUT_KINDS, "--cuda-host-only", "-v") else argument.words
            )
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

    def _perform(self, request: LinkRequest) -> None:
        line = self._session.line
        if not self._skips_host_link:
            from hipcc_py.linker.link import link

            link(request, self)
            self._session.execute(self._jobs[1:])
            return
        from hipcc_py.linker import separate

        if line.has("--device-link"):
            separate.device_link(request, self)
        elif not line.links_device_only:
            inputs = [each.value for each in line.with_role(Role.INPUT) if not each.is_source]
            separate.static_library(request, [*self.objects, *inputs], self)
        elif line.is_on("--no-gpu-bundle-output", "--gpu-bundle-output"):
            separate.code_objects(request, line.value("-o"), self)
        else:
            separate.bare_bundle(request, self)

    @property
    def _skips_host_link(self) -> bool:
        line = self._session.line
        return line.has("--device-link") or line.links_device_only or (line.has("--emit-static-lib") and self._is_rdc)

    def _leaves_device_code_to_clang(self) -> bool:
        """Whether it stays in the objects for a later link, or is OpenMP's."""
        line = self._session.line
        if self._skips_host_link:
            return False
        if line.has("--emit-static-lib", "-fopenmp-targets=") or (line.has("-r") and not self._is_rdc):
            return True
        if not any(map(linker_wrapper.is_wrapped, self._jobs)):
            return False
        from hipcc_py.linker.forecast import offloads_other_than_hip

        return offloads_other_than_hip(self._jobs[0].argv)

    def _default_output(self) -> list[str]:
        line = self._session.line
        if line.has("--device-link"):
            return ["-o", "a_dlink.o"]  # as nvcc names it
        if line.links_device_only and (inputs := line.with_role(Role.INPUT)):
            return ["-o", f"{os.path.basename(inputs[0].value)}-{DEVICE}.hipfb"]
        return []

    def _host_command(self) -> list[str]:
        """The call as a link of objects, without the options that would make clang link device code itself."""
        session, line = self._session, self._session.line
        before, after = defaults.link_flags(line, session.toolchain)
        command = [*session.clang, *before, *self._default_output()]
        dropped = ("--hip-link", *(_OUTPUT_KINDS if self._skips_host_link else ()))
        objects = iter(self.objects)
        for argument in line.arguments:
            if argument.is_source:
                command.append(next(objects))
            elif argument.role not in _NOT_FORWARDED and argument.name not in dropped:
                command += argument.words
        if line.has("-fopenmp-targets="):
            command += [f"--offload-arch={target}" for target in session.flag_targets]
        if line.sources or line.with_role(Role.DEVICE_LINK) or line.has("--hip-link") or self._skips_host_link:
            command.append("-Qunused-arguments")  # they are for the steps that this command no longer has
        return command + after

    def _classic_driver(self) -> list[str]:
        is_new = (self._session.toolchain.clang_major or 0) >= _NEW_DRIVER_BY_DEFAULT_SINCE
        return ["--no-offload-new-driver"] if is_new else []

    def _device_link_outline(self, targets: Sequence[TargetId]) -> list[Job]:
        from hipcc_py.linker.device_link import DeviceLink

        commands = self.device_link_commands([target.processor for target in targets]) if targets else {}
        inputs = ["<device code of the objects and members that the link needs>"]
        return [
            DeviceLink(commands[each.processor], each, {}).job(inputs, f"<code object for {each}>") for each in targets
        ]
