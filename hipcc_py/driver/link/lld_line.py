"""Learns how clang would link device code, by asking for the plan of a sample link with the user's flags."""

from collections.abc import Iterable, Sequence

from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE, TargetId
from hipcc_py.console.errors import ToolchainError
from hipcc_py.driver.compile.compile_line import classic_driver_flags
from hipcc_py.driver.compile.saved_temps import SAVE_TEMPS
from hipcc_py.driver.options import defaults, host_flags
from hipcc_py.driver.options.table import Role
from hipcc_py.driver.plan import new_driver
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import File, Kind, Step, Use, as_jobs
from hipcc_py.linker.interface.jobs import Job, JobFailed
from hipcc_py.linker.interface.protocols import LldLine

from .link_line import PRODUCT_OPTIONS

_NOT_FORWARDED = (*SAVE_TEMPS, *PRODUCT_OPTIONS, "--cuda-host-only", "-v")
_FEATURES = "-plugin-opt=-mattr="
_LEVEL_0_PASSES = "--lto-newpm-passes=elim-avail-extern,globaldce"


def sample_link(session: Session, targets: Iterable[TargetId]) -> list[str]:
    """The clang command that device-links an empty object with the user's flags.

    Its warnings are not about the user's link, so they must not become errors. It has no modes, as clang refuses
    gfx90a beside gfx90a:xnack-, and none of the targets that a configuration file may name.
    """
    line = session.line
    command = [*session.clang, *defaults.optimisation_flags(line), "-Qunused-arguments", "-w"]
    command += classic_driver_flags(session.toolchain.traits)
    if any(source.language == "hip" for source in line.sources):  # as hipcc does, in a call that compiles too
        command += defaults.inlining_flags(line, session.toolchain)
    for argument in line.with_role(Role.OTHER, Role.MACHINE, Role.OPTIMISATION):
        # Beside --offload-arch, -fopenmp would make clang plan OpenMP's device link instead.
        if argument.name not in _NOT_FORWARDED and not argument.name.startswith("-fopenmp"):
            command += host_flags.for_device(argument, line, session.toolchain)
    flags = (f"--offload-arch={name}" for name in sorted({target.processor for target in targets}))
    return [*command, "-fgpu-rdc", "--hip-link", "--no-offload-arch=all", *flags, _empty_object(session)]


def lld_lines(session: Session, targets: Sequence[TargetId]) -> dict[TargetId, LldLine]:
    steps = _sample_plan(session, targets)
    if wrapper := next(filter(new_driver.is_wrapped, steps), None):
        return _as_the_wrapper_would(wrapper, targets, session)
    lines = {}
    for target in targets:
        modes = ",".join(f"{mode}{feature}" for feature, mode in target.modes.items())
        lines[target] = LldLine(_lld_options(steps, target, session) + ([_FEATURES + modes] if modes else []))
    return lines


def spirv_jobs(session: Session, inputs: Sequence[str], output: str) -> list[Job]:
    """The jobs by which clang would make one SPIR-V module of this bitcode."""
    steps = _sample_plan(session, [SPIRV])
    if wrapper := next(filter(new_driver.is_wrapped, steps), None):
        command = new_driver.device_link_command(wrapper, "spirv64-amd-amdhsa")
        return [Job([*command, *inputs, "-o", output], inputs, [output])]
    linked = next((place for place, step in enumerate(steps) if "llvm-link" in step.program), None)
    if linked is None:
        raise _no_link_planned(SPIRV, session)
    link, translation = steps[linked : linked + 2]
    link = link._replace(words=[*(word for word in link.words if word not in link.files(Use.INPUT)), *inputs])
    return list(as_jobs([link, translation.with_path(Use.OUTPUT, output)]))


def _sample_plan(session: Session, targets: Sequence[TargetId]) -> list[Step]:
    named = [TargetId(target.processor) for target in targets]
    return session.planner.plan([sample_link(session, targets)], named, quiet=True)[0]


def _as_the_wrapper_would(wrapper: Step, targets: Sequence[TargetId], session: Session) -> dict[TargetId, LldLine]:
    clang = new_driver.device_link_command(wrapper, GPU_TRIPLE)
    commands = [[*clang, f"-mcpu={target}", "-flto", "-w", _empty_object(session)] for target in targets]
    lines = {}
    for target, steps in zip(targets, session.planner.plan(commands, targets, quiet=True), strict=True):
        options = _lld_options(steps, target, session)
        needs_module = target.modes and not any(option.startswith(_FEATURES) for option in options)
        lines[target] = LldLine(options, _mode_module(clang[0], target, session) if needs_module else b"")
    return lines


def _lld_options(steps: Sequence[Step], target: TargetId, session: Session) -> list[str]:
    link = next((step for step in steps if (step.kind, step.target) == (Kind.DEVICE_LINK, target.processor)), None)
    if link is None:
        raise _no_link_planned(target, session)
    dropped = {"-o", _empty_object(session)}
    if not session.line.has("-flto-partitions="):  # clang 22's default would use eight threads for one job slot
        dropped.add("--lto-partitions=8")
    words = (word for word in link.words if not isinstance(word, File) and word not in dropped)
    options = [f"-plugin-opt={next(words)}" if word == "-mllvm" else word for word in words]  # one spelling
    if link.has("--lto-CGO0") and session.toolchain.traits.lld_crashes_at_level_0:
        options.append(_LEVEL_0_PASSES)
    return options


def _mode_module(clang: str, target: TargetId, session: Session) -> bytes:
    """Bitcode with nothing but the module flags by which clang 24 pins xnack and sramecc."""
    flags = (f'!{{i32 1, !"amdgpu.{name}", i32 {int(mode == "+")}}}' for name, mode in target.modes.items())
    nodes = "".join(f"!{number} = {flag}\n" for number, flag in enumerate(flags))
    listed = ", ".join(f"!{number}" for number in range(len(target.modes)))
    source = session.runner.scratch_path("modes.ll")
    write_chunks(source, [f'source_filename = "modes"\n!llvm.module.flags = !{{{listed}}}\n{nodes}'.encode()])
    options = ["--no-default-config", f"--target={GPU_TRIPLE}", f"-mcpu={target}", "-nogpulib", "-w"]
    (outcome,) = session.runner.run([job := Job([clang, *options, "-c", "-emit-llvm", source, "-o", "-"])])
    if outcome.status:
        session.runner.show([outcome])
        raise JobFailed(job, outcome)
    return outcome.stdout


def _empty_object(session: Session) -> str:
    write_chunks(path := f"{session.runner.scratch.folder}/placeholder.o", [])
    return path


def _no_link_planned(target: TargetId, session: Session) -> ToolchainError:
    cure = "upgrade hipcc-py, or set HIP_CLANG_PATH to an older clang"
    return ToolchainError(f"{session.toolchain.clang} plans no device link for {target} that hipcc-py knows; {cure}")
