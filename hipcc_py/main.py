"""Runs the `hipcc-py` command: a subcommand if the first argument names one, and otherwise the compiler driver."""

import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from hipcc_py.bundler.base.errors import Error, printable

from .buildsystems.ccache.caller import calling_ccache
from .commands import SUBCOMMANDS
from .console import messages, signals, streams
from .console.errors import AlreadyReported, UsageError
from .driver.launch import FINGERPRINT, UNDER_CCACHE, launch, located

_AS_CLANG = "--hipcc-as-clang"  # the first argument from a prefix's hippy++


def main(arguments: Sequence[str] | None = None) -> int:
    is_whole_process = arguments is None
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    is_subcommand = bool(arguments) and arguments[0] in SUBCOMMANDS
    if is_whole_process:
        _take_over_process(is_subcommand)
    signals.raise_on_signals()
    try:
        try:
            return _run_subcommand(*arguments) if is_subcommand else _run_driver(arguments)
        finally:
            signals.raise_if_received()
    except signals.Interrupted as interruption:
        signals.die_of(interruption.number)
    except BrokenPipeError:
        signals.die_of(signal.SIGPIPE)
    except AlreadyReported:
        pass
    except Error as error:
        for report in error.args:
            messages.error(report)
    except OSError as error:
        messages.error(_explained(error))
    except MemoryError:
        messages.error("out of memory; raise the limit, or lower HIPCC_PY_JOBS")
    return 2 if is_subcommand else 1


def _take_over_process(is_subcommand: bool) -> None:
    streams.open_closed_streams()
    # Collecting garbage while importing, and again at exit, would take a tenth of our share of a compile.
    gc.set_threshold(100_000)
    if is_subcommand:
        streams.guard_stdout()
    else:
        atexit.register(gc.freeze)  # not with lief, which would then report leaks


def _run_subcommand(name: str, *arguments: str) -> int:
    try:
        status: int = import_module(f"{__package__}.commands.{name}").main(list(arguments))
        return status
    finally:
        sys.stdout.flush()


def _run_driver(arguments: list[str]) -> int:
    if UNDER_CCACHE in os.environ:
        return launch(arguments)
    if arguments in ([FINGERPRINT], [_AS_CLANG, FINGERPRINT]):
        return _print_fingerprint(None)
    if arguments[:1] == ["launch"] and FINGERPRINT in arguments[2:]:  # from a prefix's amdclang++
        return _print_fingerprint(arguments[1])
    if arguments and (ccache := calling_ccache()):
        from .buildsystems.ccache.marks import run_for_ccache

        return run_for_ccache(ccache, arguments, _run_compiler)
    return _run_compiler(arguments)


def _print_fingerprint(launched: str | None) -> int:
    from .driver.fingerprint import fingerprint_of_command

    messages.write(messages.STDOUT, fingerprint_of_command(launched and (located(launched) or launched)))
    return 0


def _run_compiler(arguments: list[str]) -> int:
    if arguments[:1] == ["launch"]:
        return launch(arguments[1:])
    if arguments[:1] == [_AS_CLANG]:
        from .driver.as_clang import clang_call

        return launch(clang_call(arguments[1:]))
    if arguments and arguments[0].isalpha() and not os.path.lexists(arguments[0]):
        _refuse_mistyped_subcommand(arguments[0])
    from .driver.drive import drive

    return drive(["--help"] if arguments == ["-h"] else arguments)


def _refuse_mistyped_subcommand(word: str) -> None:
    import difflib

    if meant := difflib.get_close_matches(word.lower(), (*SUBCOMMANDS, "launch", "--help", "--version"), 1):
        raise UsageError(f"'{word}' is neither a file nor a command; did you mean `hipcc-py {meant[0]}`?")


def _explained(error: OSError) -> str:
    try:
        os.getcwd()
    except FileNotFoundError:
        return "the working folder no longer exists; change to one that does"
    return f"{printable(str(error.filename))}: {error.strerror}" if error.filename else error.strerror or str(error)
