"""Reads and checks the values of the options that we act on ourselves."""

import os

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.check.findings import require_kinds
from hipcc_py.console import environment
from hipcc_py.console.errors import UsageError
from hipcc_py.linker.interface.request import Policy
from hipcc_py.toolchain.installation import Toolchain

from .command_line import CommandLine

PRECOMPILE_MODES = ("toolchain", "auto", "off")
VERBOSE_COMMAND, VERBOSE_PATHS, VERBOSE_ARGUMENTS = 1, 2, 4


def verbosity(line: CommandLine) -> int:
    if (by_flag := _number(line, "--hipcc-verbose=")) is not None:
        return by_flag
    return environment.number("HIPCC_VERBOSE", least=0) or 0


def limit_jobs(line: CommandLine) -> None:
    """`-parallel-jobs`, an option of AMD's clang, is another way to set `HIPCC_PY_JOBS`."""
    if line.value("-parallel-jobs=") != "jobserver" and (count := _number(line, "-parallel-jobs=")):
        os.environ["HIPCC_PY_JOBS"] = environment.text("HIPCC_PY_JOBS") or str(count)


def policy(line: CommandLine, toolchain: Toolchain) -> Policy:
    level = _number(line, "--offload-compression-level=")
    compress = line.is_on("--offload-compress", "--no-offload-compress")
    verify = _choice(line, "--hipcc-verify=", "on", "strict", "off")
    return Policy(toolchain.runtime, compress, level and min(level, 22), verify, _ignored_kinds(line))


def _ignored_kinds(line: CommandLine) -> frozenset[str]:
    kinds = [kind for value in line.values("--hipcc-ignore=") for kind in value.split(",")]
    require_kinds(kinds, "--hipcc-ignore=")
    return frozenset(kinds)


def split(line: CommandLine) -> str:
    return _choice(line, "--hipcc-link=", "safe", "fine", "whole")


def precompile(line: CommandLine) -> str:
    """One of `PRECOMPILE_MODES`, or the name of a header."""
    if line.value("--hipcc-precompile=") == "":
        raise UsageError("--hipcc-precompile= needs a header's name, or auto, toolchain or off")
    return line.value("--hipcc-precompile=") or environment.text("HIPCC_PY_PRECOMPILE") or "toolchain"


def checks_itself(line: CommandLine) -> bool:
    return line.has("--hipcc-self-check") or environment.text("HIPCC_PY_SELF_CHECK") not in (None, "0")


def _choice(line: CommandLine, option: str, *choices: str) -> str:
    """The first is the default."""
    value = line.value(option)
    if value is not None and value not in choices:
        raise UsageError(f"{option}{printable(value)} is none of {', '.join(choices[:-1])} and {choices[-1]}")
    return value or choices[0]


def _number(line: CommandLine, option: str) -> int | None:
    value = line.value(option)
    if value is not None and not (value.isdecimal() and len(value) < 19):
        raise UsageError(f"{option}{printable(value)} is not a whole number")
    return None if value is None else int(value)
