"""The compiler driver, step by step."""

from hipcc_py.bundler.targets import TargetId
from hipcc_py.errors import UsageError
from hipcc_py.jobs.runner import Runner
from hipcc_py.toolchain.discovery import find_toolchain

from . import defaults, queries, targets
from .command_line import CommandLine
from .compile import compile_to_outputs, compile_to_scratch, plan_compilations
from .linking import Linking
from .session import Session, limit_jobs


def drive(words: list[str]) -> int:
    if not words:
        raise UsageError("no input files; try hipcc-py --help")
    line = CommandLine(words)
    if line.has("--help", "-help"):
        return queries.print_help(line)
    toolchain = find_toolchain(line.value("--hip-path="), line.value("--rocm-path="))
    line = line.extended(*defaults.appended_flags(line, toolchain))
    queries.warn_of_unknown_options(line)
    limit_jobs(line)

    queries.print_settings(words, line, toolchain)
    if queries.answer_hipcc_query(line, toolchain):
        return 0
    if queries.is_for_clang(line):
        queries.become_clang(line, toolchain)

    with Runner(verbose=line.has("-v")) as runner:
        session = Session(line, toolchain, runner)
        if line.links:
            _compile_and_link(session)
        else:
            compile_to_outputs(plan_compilations(session, _compile_targets(session, None)), session)
        session.report_time()
    return 0


def _compile_and_link(session: Session) -> None:
    linking = Linking(session)
    if session.line.sources:
        compile_to_scratch(plan_compilations(session, _compile_targets(session, linking)), linking.objects, session)
    # Without flags the objects decide: those just compiled carry HCC_AMDGPU_TARGET's choice, and older ones outrank it.
    linking.link(session.flag_targets or (_variable_targets(session) if session.line.sources else []))


def _compile_targets(session: Session, linking: Linking | None) -> list[TargetId]:
    """Empty if nothing names a target, which leaves the choice to clang."""
    return (
        session.flag_targets
        or _variable_targets(session)
        or (linking.targets_of_inputs() if linking and _compiles_hip(session) else [])
        or (session.machine_targets() if _compiles_hip(session) else [])
    )


def _variable_targets(session: Session) -> list[TargetId]:
    return targets.from_variable(session.machine_targets) if _compiles_hip(session) else []


def _compiles_hip(session: Session) -> bool:
    return any((source.language or "").startswith("hip") for source in session.line.sources)
