"""Plans and runs the compiles of a call, each source on its own."""

import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import messages
from hipcc_py.console.errors import UsageError
from hipcc_py.driver.options import settings
from hipcc_py.driver.options.command_line import DriverArgument
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Step, as_jobs, final_outputs

from . import shortcuts
from .bundling import take_over_bundling, with_every_pass_printed
from .compilation_database import write_database
from .compile_line import compile_command
from .device_links import explaining_undefined_symbols
from .guessed_target import accepts_guess, device_targets, is_guess, refusing_device_code
from .pass_depfiles import merge_depfiles, with_depfile_per_pass
from .rdc_objects import add_own_symbols, with_repeatable_bitcode
from .saved_temps import save_object, temps_folder

_COLOUR_FLAGS = ("-fcolor-diagnostics", "-fno-color-diagnostics", "-fdiagnostics-color", "-fdiagnostics-color=")
_CMAKES_FIRST_SOURCE = "CMakeHIPCompilerId.hip"


class Compilation(NamedTuple):
    """The steps that one source file takes."""

    source: DriverArgument | None  # None: the command has only other inputs, and clang may make of them what it will
    steps: list[Step]
    is_for_guess: bool  # nothing names a target, so the steps are for clang's default

    @property
    def name(self) -> str:
        return printable(self.source.value) if self.source else "the inputs"


def plan_compilations(session: Session, targets: Sequence[TargetId]) -> list[Compilation]:
    line = session.line
    sources: Sequence[DriverArgument | None] = line.sources or [None]
    if len(sources) > 1 and line.has("-o") and not line.links and not line.has("-fsyntax-only"):
        raise UsageError("-o cannot name the outputs of several source files; compile them one at a time, or drop -o")
    commands = [compile_command(source, session, targets) for source in sources]
    plans = session.planner.plan(commands, targets)
    guesses = [False] * len(sources)
    if not targets and line.compiles_hip:
        guesses = [is_guess(steps, command, session) for steps, command in zip(plans, commands, strict=True)]
    if any(guesses) and line.clang and (targets := session.targets.in_place_of_guess()):
        return plan_compilations(session, targets)
    if line.has("-MJ", "-gen-cdb-fragment-path"):
        write_database(commands, session)
    _keep_cmake_from_guessing(plans[0], guesses[0], session)
    return [
        Compilation(source, _mended(steps, source, targets, session), is_for_guess)
        for source, steps, is_for_guess in zip(sources, plans, guesses, strict=True)
    ]


def compile_to_outputs(compilations: Sequence[Compilation], session: Session) -> None:
    """Run the steps. Their outputs appear only when all of them have succeeded."""
    redirected = []
    for compilation in compilations:
        for output in final_outputs(compilation.steps):
            compilation = _redirected(compilation, output, session.stage(output))
        redirected.append(compilation)
    _run(redirected, session)


def compile_to_scratch(compilations: Sequence[Compilation], objects: Sequence[str], session: Session) -> None:
    """Run the steps, and leave each source's object at the path given for it."""
    pairs = zip(compilations, objects, strict=True)
    _run([_redirected(each, final_outputs(each.steps)[-1], path) for each, path in pairs], session)
    if (folder := temps_folder(session.line)) is not None and not session.dry_run:
        for compilation, path in zip(compilations, objects, strict=True):
            save_object(path, compilation.steps, folder)


def _mended(
    steps: list[Step], source: DriverArgument | None, targets: Sequence[TargetId], session: Session
) -> list[Step]:
    line = session.line
    if source and source.language == "ir" and line.links:
        from .device_ir import steps_for_device_ir

        return steps_for_device_ir(source.value, targets, session) or steps
    is_host_only = line.has("--cuda-host-only") or not any(step.is_pass for step in steps)
    if source and source.language == "hip-cpp-output" and not is_host_only and not device_targets(steps):
        cause = "this clang compiles only the host's code of a preprocessed file"
        raise UsageError(f"{printable(source.value)}: {cause}; compile its source, or add --cuda-host-only")
    steps = with_every_pass_printed(steps, session)
    return with_depfile_per_pass(steps, source.value if source else "", line)


def _keep_cmake_from_guessing(steps: Sequence[Step], is_for_guess: bool, session: Session) -> None:
    """Without CMAKE_HIP_ARCHITECTURES, CMake caches the first -target-cpu that it sees as it identifies the compiler.

    Every command would name clang's guess, or one target of several, or one without its modes. `off` names none.
    """
    line = session.line
    if not (line.has("-v") and any(os.path.basename(each.value) == _CMAKES_FIRST_SOURCE for each in line.sources)):
        return
    targets = device_targets(steps)
    if is_for_guess or len(targets) > 1 or ":" in "".join(targets):
        messages.note("note: there is no one default target, so for CMake it is -target-cpu off here")


def _redirected(compilation: Compilation, old: str, new: str) -> Compilation:
    return compilation._replace(steps=[step.moved(old, new) for step in compilation.steps])


def _run(compilations: Sequence[Compilation], session: Session) -> None:
    graph = []
    for number, compilation in enumerate(compilations):
        stdin = _saved_input(compilation, session)
        graph += [job._replace(group=str(number), stdin=stdin) for job in as_jobs(_steps_to_run(compilation, session))]
    in_scratch = [path for job in graph for path in job.outputs if path.startswith(session.runner.scratch.folder)]
    for path in in_scratch:
        os.makedirs(os.path.dirname(path), exist_ok=True)  # clang removes the folders that it planned with
    session.execute(graph, elsewhere=bool(session.launcher))


def _steps_to_run(compilation: Compilation, session: Session) -> list[Step]:
    planned = shortcuts.with_named_header(add_own_symbols(compilation.steps, session), session)
    if messages.terminal_has_colour() and not session.line.has(*_COLOUR_FLAGS, "-fno-diagnostics-color"):
        planned = [step.with_options("-fcolor-diagnostics") if step.is_pass else step for step in planned]
    if session.dry_run:
        return merge_depfiles(planned, session.runner.scratch_path, session.stage)
    context = shortcuts.context_for(planned, session)
    steps = take_over_bundling(shortcuts.with_fewer_waits(planned, session), compilation.name, session)
    steps = merge_depfiles(steps, session.runner.scratch_path, session.stage)
    steps, pipeline, said = shortcuts.through_pipeline(steps, context)
    steps = [explaining_undefined_symbols(with_repeatable_bitcode(step)) for step in steps]
    if compilation.is_for_guess and not accepts_guess(session):
        steps = refusing_device_code(steps, compilation.steps, compilation.name, session)
    if settings.checks_itself(session.line) and not all(each.obstacle for each in pipeline.passes):
        from . import self_check

        plain = take_over_bundling(list(map(with_repeatable_bitcode, planned)), compilation.name, session)
        steps.append(self_check.step_for(plain, said, pipeline, context))
    return steps


def _saved_input(compilation: Compilation, session: Session) -> str | None:
    """Standard input in a file, as every pass must read it from its start."""
    if session.dry_run or not compilation.source or compilation.source.value not in ("-", "/dev/stdin"):
        return None
    path = session.runner.scratch_path("stdin")
    write_chunks(path, [sys.stdin.buffer.read()])
    return path
