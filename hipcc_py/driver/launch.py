"""Runs `hipcc-py launch COMPILER ARG...`: a clang's HIP work is ours, and any other call is handed over untouched.

Every C and C++ compile of a build may come through here, so the driver is imported only once it is needed.
"""

import os
import re
import sys
from typing import NoReturn

from hipcc_py.bundler.base.errors import printable
from hipcc_py.console import environment, messages, signals
from hipcc_py.console.errors import UsageError

UNDER_CCACHE = "HIPCC_PY_UNDER_CCACHE"  # ccache's prefix can only be a program, so this stands for the word `launch`
FINGERPRINT = "--hipcc-fingerprint"
_KEY = "--hipcc-key="
_USAGE = """usage: hipcc-py launch COMPILER [ARG...]

Run a compiler, as ccache does. The HIP work of a clang gets hipcc-py's scheduling, cache and linker.
"""
_CLANG = re.compile(r"(.*-)?(amd)?clang(\+\+)?(-[\d.]+)?")
_SIGNS_OF_HIP = re.compile(
    r"(-x|--language=)?hip(-cpp-output)?|.*\.hipi?|--hip-link|-fgpu-rdc|--device-link|--hipcc-.*|@.*", re.S
)


def launch(words: list[str]) -> int:
    if not words or words[0].startswith("-"):
        wants_help = words[:1] in (["-h"], ["--help"])
        messages.write(messages.STDOUT if wants_help else messages.STDERR, _USAGE)
        return 0 if wants_help else 2
    is_under_ccache = os.environ.pop(UNDER_CCACHE, None)
    if is_under_ccache:
        words = [word for word in words if not word.startswith(_KEY)]
    if any(map(_SIGNS_OF_HIP.fullmatch, words[1:])) and (program := located(words[0])):
        names = os.path.basename(program), os.path.basename(os.path.realpath(program))
        if names[1] == "ccache" and not is_under_ccache and not environment.text("CCACHE_PREFIX"):
            words = _coming_back_through_ccache(words)
        elif names[1] != "ccache" and any(map(_CLANG.fullmatch, names)) and not _is_in_prefix(program):
            from .drive import drive_as_clang

            if drive_as_clang(program, words[1:]):
                return 0
            words = [word for word in words if not word.startswith("--hipcc-")]  # builds give one set of flags to all
    return _hand_over(words)


def located(name: str) -> str | None:
    paths = [name] if "/" in name else [os.path.join(folder, name) for folder in os.get_exec_path()]
    return next((os.path.abspath(path) for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)), None)


def _coming_back_through_ccache(words: list[str]) -> list[str]:
    """Have ccache run the compiler through us. It hashes the compiler, and one more option stands for our part."""
    from .fingerprint import key_for

    own = os.path.abspath(sys.argv[0])
    os.environ.update({"CCACHE_PREFIX": own, "CCACHE_PREFIX_CPP": own, UNDER_CCACHE: "1"})
    first_option = next((place for place, word in enumerate(words) if word.startswith("-")), len(words))
    return [*words[:first_option], _KEY + key_for(words[1:], None), *words[first_option:]]


def _is_in_prefix(program: str) -> bool:
    """A prefix's amdclang++ comes back here by itself."""
    return os.path.isfile(os.path.join(os.path.dirname(os.path.realpath(program)), "../share/hipcc-py/prefix"))


def _hand_over(words: list[str]) -> NoReturn:
    try:
        signals.become(words)
    except OSError as error:
        raise UsageError(
            f"cannot run {printable(words[0])}: {error.strerror}; name a compiler after `launch`"
        ) from None
