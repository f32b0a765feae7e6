"""From source files to jobs. Each source is planned on its own, with the defaults of its language."""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from hipcc_py import messages
from hipcc_py.bundler.errors import printable
from hipcc_py.bundler.output import staged, write_chunks
from hipcc_py.bundler.targets import TargetId
from hipcc_py.errors import UsageError
from hipcc_py.linker.jobs import Job

from . import defaults
from .bundling import take_over_bundling
from .command_line import Argument, CommandLine
from .depfiles import merge_depfiles, with_depfile_per_pass
from .options import Role
from .own_symbols import add_own_symbols
from .plan import final_outputs, is_device_pass, is_frontend
from .saved_temps import save_object, temps_folder
from .session import Session
from .shortcuts import take_shortcuts

_DUMPDIR_SINCE, _NEW_DRIVER_SINCE = 17, 19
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
    commands = [_command(source, session, targets) for source in sources]
    plans = zip(sources, session.plan(commands, targets), strict=True)
    compilations = [
        Compilation(source, with_depfile_per_pass(plan.jobs, source.value if source else "", line))
        for source, plan in plans
    ]
    if line.has("-MJ", "-gen-cdb-fragment-path"):
        from .compilation_database import write_database

        write_database(commands, session)
    if not targets and not line.has("-E", "-M", "-MM"):
        _warn_of_fallback(compilations, session)
    return compilations


def compile_to_outputs(compilations: Sequence[Compilation], session: Session) -> None:
    """Run the jobs. Their outputs appear only when all of them have succeeded."""
    inputs = {os.path.realpath(argument.value) for argument in session.line.with_role(Role.INPUT)}
    with ExitStack() as stack:
        redirected = []
        for compilation in compilations:
            for output in () if session.dry_run else final_outputs(compilation.jobs):
                if os.path.realpath(output) in inputs and os.path.isfile(output):
                    raise UsageError(f"the output {printable(output)} is also an input; give -o another name")
                compilation = _redirected(compilation, output, stack.enter_context(staged(output)))
            redirected.append(compilation)
        _run(redirected, session)


def compile_to_scratch(compilations: Sequence[Compilation], objects: Sequence[str], session: Session) -> None:
    """Run the jobs, and leave each source's object at the path given for it."""
    pairs = zip(compilations, objects, strict=True)
    _run([_redirected(each, final_outputs(each.jobs)[-1], path) for each, path in pairs], session)
    if (folder := temps_folder(session.line)) is not None and not session.dry_run:
        for compilation, path in zip(compilations, objects, strict=True):
            save_object(path, compilation.jobs, folder)


def _command(source: Argument | None, session: Session, targets: Sequence[TargetId]) -> list[str]:
    line = session.line
    language = source.language or "" if source else ""
    command = [*session.clang, *defaults.if_needed(defaults.compile_flags(language, line, session.toolchain))]
    if language.startswith("hip") or not source or line.has("-fopenmp-targets="):
        named = targets if language.startswith("hip") else session.flag_targets
        command += [f"--offload-arch={target}" for target in named]
    for argument in line.arguments:
        if argument is source:
            command += ["-x", language, *argument.words]
        elif _is_forwarded(argument, language, line):
            after_source = argument.role is Role.INPUT and "-x" in command
            command += ["-x", "none", *argument.words] if after_source else argument.words
    if line.has("--cuda-device-only") and line.has("-MF"):
        command.append("-Qunused-arguments")  # clang 22 would warn of the -MF that `depfiles` honours
    return command + (_flags_before_link(line, session.toolchain.clang_major or 0) if line.links else [])


def _is_forwarded(argument: Argument, language: str, line: CommandLine) -> bool:
    if argument.is_source or argument.role in (Role.OURS, Role.TARGET, Role.NO_TARGET):
        return False
    if line.links and argument.role in (Role.INPUT, Role.LINKER_INPUT, Role.OUTPUT):
        return False
    if argument.name == "-std=" and ("++" in argument.value) == (language == "c"):
        # A standard for the other language, in a call that mixes C and C++.
        return len({source.language == "c" for source in line.sources}) == 1
    return not (line.links and argument.name in ("--emit-static-lib", "--hip-link"))


def _flags_before_link(line: CommandLine, clang_major: int) -> list[str]:
    """Turn a call that compiles and links into its first half."""
    flags = ["-c", "-Qunused-arguments"]
    if line.links_device_only:  # only the classic driver puts all targets' bitcode into one file
        flags += ["--gpu-bundle-output", *(["--no-offload-new-driver"] if clang_major >= _NEW_DRIVER_SINCE else [])]
    if clang_major >= _DUMPDIR_SINCE and not line.has("-dumpdir"):  # where .dwo and .gcno files go
        flags += ["-dumpdir", f"{line.value('-o') or 'a'}-"]
    if folder := temps_folder(line):  # clang puts them beside the output, which goes to scratch in the end
        flags += ["-o", os.path.join(folder, "object.o")]
    if line.has("-MD", "-MMD") and (output := line.value("-o")):
        flags += [] if line.has("-MF") else ["-MF", os.path.splitext(output)[0] + ".d"]
        flags += [] if line.has("-MT", "-MQ") else ["-MQ", output]
    return flags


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
        jobs = merge_depfiles(jobs, session.runner.scratch_path)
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
