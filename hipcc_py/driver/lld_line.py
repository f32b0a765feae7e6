"""The flags with which clang would link device code."""

from collections.abc import Sequence

from hipcc_py.bundler.output import write_chunks
from hipcc_py.bundler.targets import TargetId

from . import defaults
from .link_line import PRODUCT_OPTIONS
from .options import Role
from .saved_temps import SAVE_TEMPS
from .session import Session

_NOT_FORWARDED = (*SAVE_TEMPS, *PRODUCT_OPTIONS, "--cuda-host-only", "-v")
_NEW_DRIVER_BY_DEFAULT_SINCE = 23
# At -O0, lld 19 keeps functions that were linked away, and crashes on them in its register usage analysis.
_O0_CRASH_UNTIL = 22
_O0_PASSES = "--lto-newpm-passes=elim-avail-extern,globaldce"


def sample_link(session: Session, processors: Sequence[str]) -> list[str]:
    """The clang command that device-links an empty object with the user's flags."""
    line, clang_major = session.line, session.toolchain.clang_major or 0
    placeholder = f"{session.runner.scratch.folder}/placeholder.o"
    write_chunks(placeholder, [])
    command = [*session.clang, "-O3", "-Qunused-arguments"]
    command += ["--no-offload-new-driver"] if clang_major >= _NEW_DRIVER_BY_DEFAULT_SINCE else []
    if any(source.language == "hip" for source in line.sources):  # as hipcc does, in a call that compiles too
        command += defaults.inlining_flags(line, session.toolchain)
    for argument in line.with_role(Role.OTHER, Role.MACHINE, Role.OPTIMISATION):
        # Beside --offload-arch, -fopenmp would make clang plan OpenMP's device link instead.
        if argument.name not in _NOT_FORWARDED and not argument.name.startswith("-fopenmp"):
            command += argument.words
    targets = (f"--offload-arch={name}" for name in sorted(set(processors)))
    return [*command, "-fgpu-rdc", "--hip-link", *targets, placeholder]


def lld_commands(session: Session, processors: Sequence[str]) -> dict[str, list[str]]:
    """The lld lines in clang's plan for that link, without their inputs and outputs."""
    line, clang_major = session.line, session.toolchain.clang_major or 0
    (jobs,) = session.planner.plan(
        [sample_link(session, processors)], [TargetId(name) for name in processors], quiet=True
    )
    commands = {}
    for job in jobs:
        if "-flavor" in job.argv and (processor := job.values_after("-plugin-opt=mcpu=")):
            dropped = {"-o", *job.inputs, *job.outputs}
            # Clang 22's default of eight partitions would use eight threads for one job slot.
            dropped |= set() if line.has("-flto-partitions=") else {"--lto-partitions=8"}
            commands[processor[0]] = [word for word in job.argv if word not in dropped]
            if "--lto-CGO0" in job.argv and clang_major < _O0_CRASH_UNTIL:
                commands[processor[0]].append(_O0_PASSES)
    return commands
