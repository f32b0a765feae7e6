"""Finds LLVM's own programs, for the commands that read device code and need no ROCm."""

from contextlib import suppress

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.tools.llvm import Llvm, find_programs
from hipcc_py.console import environment

from .discovery import find_toolchain


def find_llvm_tools(name: str) -> list[str]:
    """That of HIP_CLANG_PATH or the toolchain, and then those on PATH, the newest first."""
    folders = [environment.text("HIP_CLANG_PATH")]
    with suppress(Error):  # LLVM alone will do
        folders.append(find_toolchain().llvm_bin)
    return find_programs(name, folders)


def installed_llvm() -> Llvm:
    return Llvm(find_llvm_tools, "HIP_CLANG_PATH")
