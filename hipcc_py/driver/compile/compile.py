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
from hipcc_py.driver.options.command_line import Argument
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Kind, Step, as_jobs, final_outputs

from .bundling import take_over_bundling, with_every_pass_printed
from .compilation_database import write_database
from .compile_line import compile_command
from .own_symbols import add_own_symbols
from .pass_depfiles import merge_depfiles, with_depfile_per_pass
from .repeatable import with_repeatable_bitcode
from .saved_temps import save_object, temps_folder
from .shortcuts import take_shortcuts

_COLOUR_FLAGS = ("-fcolor-diagnostics", "-fno-color-diagnostics", "-fdiagnostics-color", "-fdiagnostics-color=")


class Compilation(NamedTuple):
    """The steps that one source file takes."""

    source: Argument | None  # None: the command has only other inputs, and clang may make of them what it will
    steps: list[Step]

    @property
    def name(self) -> str:
        return printable(self.source.value) if self.source else "the inputs"


def plan_compilations(session: Session, targets: Sequence[TargetId]) -> list[Compilation]:
    line = session.line
    sources: Sequence[Argument | None] = line.sources or [None]
    if len(sources) > 1 and line.has("-o") and not line.links and not line.has("-fsyntax-only"):
        raise UsageError("-o cannot name the outputs of several source files; compile them one at a time, or drop -o")
    commands = [compile_command(source, session, targets) for source in sources]
    plans = zip(sources, session.planner.plan(commands, targets), strict=True)
    compilations = [Compilation(source, _mended(steps, source, targets, session)) for source, steps in plans]
    if line.has("-MJ", "-gen-cdb-fragment-path"):
        write_database(commands, session)
    if not targets and not line.clang and not line.has("-E", "-M", "-MM"):
        _warn_of_fallback(compilations, commands, session)
    return compilations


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


def _mended(steps: list[Step], source: Argument | None, targets: Sequence[TargetId], session: Session) -> list[Step]:
    line = session.line
    if source and source.language == "ir" and line.links:
        from .device_ir import steps_for_device_ir

        return steps_for_device_ir(source.value, targets, session) or steps
    is_host_only = line.has("--cuda-host-only") or not any(step.is_pass for step in steps)
    if source and source.language == "hip-cpp-output" and not is_host_only and not _device_targets(steps):
        cause = "this clang compiles only the host's code of a preprocessed file"
        raise UsageError(f"{printable(source.value)}: {cause}; compile its source, or add --cuda-host-only")
    steps = with_every_pass_printed(steps, session)
    return with_depfile_per_pass(steps, source.value if source else "", line)


def _warn_of_fallback(compilations: Sequence[Compilation], commands: Sequence[list[str]], session: Session) -> None:
    planned = ((_device_targets(each.steps), command) for each, command in zip(compilations, commands, strict=True))
    targets, command = next((pair for pair in planned if pair[0]), ([], []))
    if len(targets) != 1:
        return
    # A configuration file may have named it. Unlike clang's default, it then stays when another is named.
    other = "gfx900" if targets[0].startswith("gfx906") else "gfx906"
    if _device_targets(session.planner.plan([[*command, f"--offload-arch={other}"]], quiet=True)[0]) == [other]:
        session.warn(
            f"no target was named and no AMD GPU was found, so this build falls back to {targets[0]}. "
            "Name one with --offload-arch or HCC_AMDGPU_TARGET."
        )


def _device_targets(steps: Sequence[Step]) -> list[str]:
    return list(dict.fromkeys(step.target for step in steps if step.kind is Kind.DEVICE_PASS))


def _redirected(compilation: Compilation, old: str, new: str) -> Compilation:
    return compilation._replace(steps=[step.moved(old, new) for step in compilation.steps])


def _run(compilations: Sequence[Compilation], session: Session) -> None:
    coloured = messages.terminal_has_colour() and not session.line.has(*_COLOUR_FLAGS, "-fno-diagnostics-color")
    graph = []
    for number, compilation in enumerate(compilations):
        stdin = _saved_input(compilation, session)
        steps = take_shortcuts(add_own_symbols(compilation.steps, session), session)
        steps = take_over_bundling(list(map(with_repeatable_bitcode, steps)), compilation.name, session)
        steps = merge_depfiles(steps, session.runner.scratch_path, session.stage)
        if coloured:  # not asked of clang's driver, which hashes its arguments into the names of static kernels
            steps = [step.with_options("-fcolor-diagnostics") if step.is_pass else step for step in steps]
        graph += [job._replace(group=str(number), stdin=stdin) for job in as_jobs(steps)]
    for path in (path for job in graph for path in job.outputs if path.startswith(session.runner.scratch.folder)):
        os.makedirs(os.path.dirname(path), exist_ok=True)  # clang removes the folders that it planned with
    session.execute(graph)


def _saved_input(compilation: Compilation, session: Session) -> str | None:
    """Standard input in a file, as every pass must read it from its start."""
    if session.dry_run or not compilation.source or compilation.source.value not in ("-", "/dev/stdin"):
        return None
    path = session.runner.scratch_path("stdin")
    write_chunks(path, [sys.stdin.buffer.read()])
    return path
