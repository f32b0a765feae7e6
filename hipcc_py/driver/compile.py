"""From source files to jobs. Each source is planned on its own."""

import os
import sys
from collections.abc import Sequence
from typing import NamedTuple

from hipcc_py import messages
from hipcc_py.bundler.errors import printable
from hipcc_py.bundler.output import write_chunks
from hipcc_py.bundler.targets import TargetId
from hipcc_py.errors import UsageError
from hipcc_py.linker.jobs import Job

from .bundling import take_over_bundling
from .command_line import Argument
from .compile_line import compile_command
from .depfiles import merge_depfiles, with_depfile_per_pass
from .own_symbols import add_own_symbols
from .plan import final_outputs, is_device_pass, is_frontend
from .saved_temps import save_object, temps_folder
from .session import Session
from .shortcuts import take_shortcuts

_COLOUR_FLAGS = ("-fcolor-diagnostics", "-fno-color-diagnostics", "-fdiagnostics-color", "-fdiagnostics-color=")


class Compilation(NamedTuple):
    """The jobs that one source file takes."""

    source: Argument | None  # None: the command has only other inputs, and clang may make of them what it will
    jobs: list[Job]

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
    compilations = [
        Compilation(source, with_depfile_per_pass(jobs, source.value if source else "", line)) for source, jobs in plans
    ]
    if line.has("-MJ", "-gen-cdb-fragment-path"):
        from .compilation_database import write_database

        write_database(commands, session)
    if not targets and not line.has("-E", "-M", "-MM"):
        _warn_of_fallback(compilations, session)
    return compilations


def compile_to_outputs(compilations: Sequence[Compilation], session: Session) -> None:
    """Run the jobs. Their outputs appear only when all of them have succeeded."""
    redirected = []
    for compilation in compilations:
        for output in final_outputs(compilation.jobs):
            compilation = _redirected(compilation, output, session.stage(output))
        redirected.append(compilation)
    _run(redirected, session)


def compile_to_scratch(compilations: Sequence[Compilation], objects: Sequence[str], session: Session) -> None:
    """Run the jobs, and leave each source's object at the path given for it."""
    pairs = zip(compilations, objects, strict=True)
    _run([_redirected(each, final_outputs(each.jobs)[-1], path) for each, path in pairs], session)
    if (folder := temps_folder(session.line)) is not None and not session.dry_run:
        for compilation, path in zip(compilations, objects, strict=True):
            save_object(path, compilation.jobs, folder)


def _warn_of_fallback(compilations: Sequence[Compilation], session: Session) -> None:
    passes = (job for compilation in compilations for job in compilation.jobs if is_device_pass(job))
    if job := next(passes, None):
        session.warn(
            f"no target was named and no AMD GPU was found, so this build falls back to {job.value_of('-target-cpu')}. "
            "Name one with --offload-arch or HCC_AMDGPU_TARGET."
        )


def _redirected(compilation: Compilation, old: str, new: str) -> Compilation:
    return compilation._replace(jobs=[job.renamed(old, new) for job in compilation.jobs])


def _run(compilations: Sequence[Compilation], session: Session) -> None:
    coloured = messages.terminal_has_colour() and not session.line.has(*_COLOUR_FLAGS, "-fno-diagnostics-color")
    graph = []
    for number, compilation in enumerate(compilations):
        stdin = _saved_input(compilation, session)
        jobs = take_shortcuts(add_own_symbols(compilation.jobs, session), session)
        jobs = merge_depfiles(jobs, session.runner.scratch_path, session.stage)
        for job in jobs:
            # Not asked of clang's driver, which hashes its arguments into the names of static kernels.
            if coloured and is_frontend(job):
                job = job._replace(argv=[*job.argv[:2], "-fcolor-diagnostics", *job.argv[2:]])
            graph.append(take_over_bundling(job, compilation.name, session)._replace(group=str(number), stdin=stdin))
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
