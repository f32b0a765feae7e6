"""Finds the installed HIP runtime. A machine that only runs programs has no headers or clang, so none are needed."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.console import environment
from hipcc_py.toolchain import layouts
from hipcc_py.toolchain.discovery import find_toolchain

from .pretend_gpu import CannotLoad

_CURE = "Install ROCm's runtime (on Debian: apt install libamdhip64-dev), or set HIP_LIB_PATH to its folder."


def installed_runtime() -> str:
    """The path of libamdhip64. A copy that a checked package brings is never used, as it is that package's code."""
    if named := environment.text("HIP_LIB_PATH"):
        return _named_by("HIP_LIB_PATH", [named, *layouts.expand(named, "*-linux-gnu")])
    if found := _runtime_in(filter(None, re.split("[:;]", environment.text("LD_LIBRARY_PATH") or ""))):
        return found
    with suppress(Error):
        if found := _runtime_in(filter(None, [find_toolchain().runtime_folder])):
            return found
    if named := environment.text("ROCM_PATH"):
        return _named_by("ROCM_PATH", _library_folders([named]))
    if found := _runtime_in(_library_folders(_likely_roots())):
        return found
    raise CannotLoad("the HIP runtime (libamdhip64.so) is not found", _CURE)


def _named_by(variable: str, folders: Iterable[str]) -> str:
    if found := _runtime_in(folders):
        return found
    cause = f"{variable}={printable(os.environ[variable])} holds no HIP runtime (libamdhip64.so)"
    raise CannotLoad(cause, "Correct or unset it.")


def _likely_roots() -> Iterator[str]:
    for active in filter(None, (environment.text("VIRTUAL_ENV"), environment.text("CONDA_PREFIX"), sys.prefix)):
        for pattern in layouts.PIP_ROOTS:
            yield from layouts.expand(active, pattern)
        yield active
    for pattern in layouts.STANDARD_ROOTS:
        yield from layouts.expand("/", pattern)


def _library_folders(roots: Iterable[str]) -> Iterator[str]:
    for root in roots:
        for pattern in layouts.RUNTIME_FOLDERS:
            yield from layouts.expand(root, pattern)


def _runtime_in(folders: Iterable[str]) -> str | None:
    libraries = (layouts.runtime_library_in(os.path.abspath(folder)) for folder in folders)
    return next((each for each in libraries if each and not each.endswith(".a")), None)
