"""Asks an installed COMGR for its version and the processors that it knows.

A half-upgraded one may crash as it loads, so this file is run as a child, which prints the answers.
"""

import ctypes
import os
import subprocess
import sys
from typing import NamedTuple

_PATIENCE_SECONDS = 60


class ComgrFacts(NamedTuple):
    version: tuple[int, int] | None
    processors: frozenset[str]
    failure: str = ""


def ask_comgr(path: str) -> ComgrFacts:
    command = [sys.executable, "-I", "-S", __file__, path]
    try:
        child = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS)
    except subprocess.TimeoutExpired:
        return ComgrFacts(None, frozenset(), f"it gave no answer in {_PATIENCE_SECONDS} seconds")
    words = os.fsdecode(child.stdout).rpartition("comgr:")[2].split()
    if child.returncode or len(words) < 2 or not (words[0] + words[1]).isdecimal():
        said = os.fsdecode(child.stderr).strip().rpartition("\n")[2]
        crash = f"it crashed with signal {-child.returncode}" if child.returncode < 0 else ""
        return ComgrFacts(None, frozenset(), crash or said or "it gave no answer")
    processors = frozenset(isa.partition("--")[2].partition(":")[0] for isa in words[2:])
    return ComgrFacts((int(words[0]), int(words[1])), processors)


def _print_answers(path: str) -> None:
    library = ctypes.CDLL(path)
    major, minor, count, name = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_char_p()
    library.amd_comgr_get_version(ctypes.byref(major), ctypes.byref(minor))
    library.amd_comgr_get_isa_count(ctypes.byref(count))
    print("comgr:", major.value, minor.value)
    for index in range(count.value):
        if library.amd_comgr_get_isa_name(ctypes.c_size_t(index), ctypes.byref(name)) == 0 and name.value:
            print(name.value.decode())


if __name__ == "__main__":
    try:
        _print_answers(sys.argv[1])
    except (OSError, AttributeError) as error:
        sys.exit(str(error))
