"""Runs the compiler driver, step by step."""

import os

from hipcc_py.bundler.base.errors import printable
from hipcc_py.console.errors import UsageError
from hipcc_py.console.messages import STDOUT, write
from hipcc_py.toolchain.discovery import find_toolchain, toolchain_around
from hipcc_py.toolchain.installation import Toolchain
from hipcc_py.toolchain.variables import is_nvidia_platform

from . import queries
from .compile.compile import compile_to_outputs, compile_to_scratch, plan_compilations
from .help import HELP
from .options import cmake_headers, defaults, settings
from .options.command_line import CommandLine
from .plan.session import Session, open_session


def drive(words: list[str]) -> int:
    if not words:
        raise UsageError("no input files; try hipcc-py --help")
    if is_nvidia_platform():
        from .nvidia import run_nvcc

        return run_nvcc(words)
    line = CommandLine(words)
    if line.has("--help"):
        write(STDOUT, HELP)
        return 0
    toolchain = find_toolchain(line.value("--hip-path="), line.value("--rocm-path="))
    line = line.extended(*defaults.appended_flags(line, toolchain))
    queries.warn_of_wrong_variables(line, toolchain)
    line = _in_working_directory(line)
    queries.warn_of_unknown_options(line)
    settings.limit_jobs(line)

    queries.print_settings(words, line, toolchain)
    if queries.answer_hipcc_query(line, toolchain):
        return 0
    if queries.is_for_clang(line):
        return queries.leave_to_clang(line, toolchain)
    _build(line, toolchain)
    return 0


def drive_as_clang(clang: str, words: list[str]) -> bool:
    """Do a call of this clang, with its defaults and none of hipcc's. False if the call is no HIP work."""
    line = CommandLine(words, clang=clang)
    is_cuda = any((source.language or "").startswith("cuda") for source in line.sources)
    links_hip = line.links and (line.is_rdc or line.has("--hip-link", "--device-link"))
    if is_cuda or line.has("-cc1", "-fdriver-only") or queries.is_for_clang(line):
        return False
    if not (line.compiles_hip or links_hip or cmake_headers.precompiles_for_hip(line)):
        return False
    line = _in_working_directory(line)
    queries.warn_of_unknown_options(line)
    settings.limit_jobs(line)
    _build(line, toolchain_around(clang, line.value("--hip-path="), line.value("--rocm-path=")))
    return True


def _build(line: CommandLine, toolchain: Toolchain) -> None:
    with open_session(cmake_headers.for_every_pass(line), toolchain) as session:
        (_compile_and_link if line.links else _compile)(session)
        session.report_time()


def _in_working_directory(line: CommandLine) -> CommandLine:
    """Clang's driver changes to that folder, and so do we: every relative path is then right for both."""
    if (folder := line.value("-working-directory")) is None:
        return line
    line.response_files[:] = map(os.path.abspath, line.response_files)
    try:
        os.chdir(folder)
    except OSError as error:
        raise UsageError(f"-working-directory {printable(folder)}: {error.strerror}; name a folder") from None
    os.environ["PWD"] = os.getcwd()
    return line.with_words(line.words)  # the inputs are other files now


def _compile(session: Session) -> None:
    compilations = plan_compilations(session, session.targets.for_compile())
    compile_to_outputs(compilations, session)


def _compile_and_link(session: Session) -> None:
    from .link.linking import Linking

    linking = Linking(session)
    if session.line.sources:
        compilations = plan_compilations(session, session.targets.for_compile(linking.targets_of_inputs))
        compile_to_scratch(compilations, linking.objects, session)
    linking.link(session.targets.for_link())
