"""Finds the clang that a program stands for. It may be a link, or a script that runs clang, as under Nix."""

import os
import re
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from .layouts import expand


class ClangLocation(NamedTuple):
    folder: str  # of LLVM's programs
    resource_folder: str | None = None
    major: int | None = None


@cache
def locate_clang(program: str) -> ClangLocation:
    """Asking costs a compile 30 ms, so a clang that lies beside its one resource folder is not asked."""
    real = os.path.realpath(program)
    folder = os.path.dirname(real)
    resources = expand(os.path.dirname(folder), "lib*/clang/[0-9]*")
    majors = {int(re.split(r"\D", os.path.basename(each))[0]) for each in resources}
    with suppress(OSError), open(real, "rb") as file:
        if len(majors) == 1 and "clang" in os.path.basename(real) and file.read(2) != b"#!":
            return ClangLocation(folder, resources[0], majors.pop())
        return _ask(program) or ClangLocation(folder)
    return ClangLocation(folder)


def _ask(program: str) -> ClangLocation | None:
    import subprocess

    answer = subprocess.run([program, "-###", "-c", "-x", "c", os.devnull], capture_output=True, input=b"")
    pattern = r'(?s)clang version (\d+).*?"([^"\n]*)" "-cc1" .*?"-resource-dir" "([^"]*)"'
    match = re.search(pattern, os.fsdecode(answer.stderr))
    return match and ClangLocation(os.path.dirname(os.path.realpath(match[2])), match[3], int(match[1]))
