"""Reads the settings of a running ccache."""

import os
import re
import subprocess
from contextlib import suppress
from itertools import takewhile
from typing import NamedTuple


class CcacheSettings(NamedTuple):
    compiler_checks: list[list[str]]  # the commands whose output ccache takes for the compiler's identity
    has_depend_mode: bool
    ignores_time_macros: bool
    runs_launcher: bool  # what it takes for the compiler is `hipcc-py launch`, and not the compiler after that


def read_settings(process: int) -> CcacheSettings:
    """What cannot be learnt has its default, for which we do the most."""
    values, arguments = dict[str, str](), list[str]()
    with suppress(OSError):
        shown = subprocess.run([os.readlink(f"/proc/{process}/exe"), "--show-config"], capture_output=True).stdout
        values.update(re.findall(r"(?m)^\(.*?\) (\w+) = (.*)$", os.fsdecode(shown)))
        with open(f"/proc/{process}/cmdline", "rb") as file:
            arguments = os.fsdecode(file.read()).split("\0")[1:]
    for setting in takewhile(lambda word: re.match(r"\w+=", word), arguments):  # as in `ccache NAME=VALUE COMPILER`
        name, _, values[name] = setting.partition("=")
    return CcacheSettings(
        compiler_checks=[command.split() for command in values.get("compiler_check", "").split(";")],
        has_depend_mode=values.get("depend_mode") == "true",
        ignores_time_macros="time_macros" in values.get("sloppiness", ""),
        runs_launcher="launch" in arguments,
    )
