"""Adds to what ccache reads of a compile the facts that it cannot see: hipcc's variables, and the clang behind us.

ccache has two keys for an object. That of its direct mode comes from the command and the headers alone, and on a hit
we never run. It gives that mode up for a source that includes a file with a time macro, so we claim to have read such
a file. Its other key comes from the text of `-E`, and there we put the fingerprint.
"""

import os
from collections.abc import Callable

from hipcc_py.bundler.base.depfiles import Depfile, read_depfile, write_depfile
from hipcc_py.bundler.base.output import reporting, write_atomically
from hipcc_py.console import environment, messages, signals
from hipcc_py.console.errors import ToolchainError
from hipcc_py.driver.compile.pass_depfiles import depfile_of
from hipcc_py.driver.fingerprint import checks_itself, key_for
from hipcc_py.driver.launch import FINGERPRINT, located
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.toolchain.discovery import find_toolchain, toolchain_around
from hipcc_py.toolchain.installation import Toolchain

from .settings import CcacheSettings, read_settings

_TIME_MACRO_FILE = os.path.join(os.path.dirname(os.path.dirname(__file__)), "data/share/hipcc-py/no-direct-mode.h")
_MISSING_FILE = "/dev/null/hipcc-py"  # ends direct mode too, but some versions of ccache then cache nothing


def run_for_ccache(ccache: int, arguments: list[str], run: Callable[[list[str]], int]) -> int:
    """`run` does the call. It may replace its process, as by another compiler, so it gets one of its own."""
    compiler, words = None, arguments
    if arguments[0] == "launch":
        compiler, words = located("".join(arguments[1:2])), arguments[2:]
    line = CommandLine(words)
    depfile = depfile_of(line)
    if not (line.has("-E") or depfile):
        return run(arguments)
    settings = read_settings(ccache)
    if not (line.has("-E") or settings.has_depend_mode):
        return run(arguments)
    if (child := os.fork()) == 0:
        return run(arguments)
    if status := _wait_for(child):
        return status

    toolchain = _toolchain_of(line, compiler)
    may_skip_us = _hashes_fingerprint(settings, toolchain, compiler) and not checks_itself(words)
    if line.has("-E"):
        files = [f"<hipcc-py {key_for(words, toolchain)}>"]
        if not may_skip_us:
            files.append(_MISSING_FILE if settings.ignores_time_macros else _TIME_MACRO_FILE)
        _add_line_markers(line.value("-o") or "-", files)
    elif depfile and not may_skip_us:  # depend mode is direct mode with the depfile's list of headers
        _add_prerequisite(depfile, _TIME_MACRO_FILE)
    return 0


def _wait_for(child: int) -> int:
    try:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    except signals.Interrupted as interruption:
        os.kill(child, interruption.number)
        os.waitpid(child, 0)
        raise
    return status if status >= 0 else 128 - status


def _toolchain_of(line: CommandLine, launched: str | None) -> Toolchain | None:
    paths = line.value("--hip-path="), line.value("--rocm-path=")
    if launched:
        return toolchain_around(launched, *paths)
    try:
        return find_toolchain(*paths)
    except ToolchainError:  # the call has succeeded without one, as nvcc's does
        return None


def _hashes_fingerprint(settings: CcacheSettings, toolchain: Toolchain | None, launched: str | None) -> bool:
    """Whether the key of direct mode holds a fingerprint that is this call's. That is asked for with no options."""
    asked = [command[0] for command in settings.compiler_checks if command[1:] == [FINGERPRINT]]
    if launched:
        return "%compiler%" in asked and not settings.runs_launcher
    if not asked or ("%compiler%" not in asked and environment.text("HIPCC_PY_PREFIX")):
        return False
    return toolchain is not None and toolchain == _toolchain_of(CommandLine([]), None)


def _add_line_markers(output: str, files: list[str]) -> None:
    text = "".join(f'\n# 1 "{name}"\n' for name in files)
    if output == "-":
        messages.write(messages.STDOUT, text)
        return
    with reporting(output), open(output, "ab") as file:
        file.write(os.fsencode(text))


def _add_prerequisite(depfile: str, path: str) -> None:
    if not os.path.isfile(depfile):  # clang writes none for assembly
        return
    with open(depfile, "rb") as file:
        rule = read_depfile(file.read())
    write_atomically(depfile, [write_depfile(Depfile(rule.targets, [*rule.prerequisites, path], [*rule.phony, path]))])
