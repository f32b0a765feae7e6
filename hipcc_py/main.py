"""The `hipcc-py` command: a subcommand if the first argument names one, and otherwise the compiler driver."""

import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from . import messages, signals
from .bundler.errors import Error, printable
from .errors import AlreadyReported

# Each is a module of `commands` with a `parser` and a `main`.
SUBCOMMANDS = ("inspect", "check", "repair", "extract", "bundle", "diff", "doctor", "cache", "prefix", "completion")


def main(arguments: Sequence[str] | None = None) -> int:
    is_whole_process = arguments is None
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    is_subcommand = bool(arguments) and arguments[0] in SUBCOMMANDS
    signals.raise_on_signals()
    if is_whole_process and not is_subcommand:
        # Collecting garbage while importing, and again at exit, would take a tenth of our share of a compile.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        if is_subcommand:
            status: int = import_module(f"{__package__}.commands.{arguments[0]}").main(arguments[1:])
            sys.stdout.flush()
            return status
        if arguments == ["--hipcc-fingerprint"]:
            from .buildsystems.fingerprint import fingerprint

            messages.write(messages.STDOUT, fingerprint())
            return 0
        from .driver.drive import drive

        return drive(arguments)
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
        messages.error(f"{printable(str(error.filename))}: {error.strerror}" if error.filename else str(error))
    except MemoryError:
        messages.error("out of memory; raise the limit, or lower HIPCC_PY_JOBS")
    return 2 if is_subcommand else 1
