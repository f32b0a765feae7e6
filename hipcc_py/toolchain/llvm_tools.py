"""Finds LLVM's own programs, for the commands that read device code and need no ROCm."""

import glob
import os
import re
from contextlib import suppress

from hipcc_py.bundler.base.errors import Error
from hipcc_py.console import environment

from .discovery import find_toolchain


def find_llvm_tools(name: str) -> list[str]:
    """That of HIP_CLANG_PATH or the toolchain, and then those on PATH, the newest first."""
    folders = [environment.text("HIP_CLANG_PATH")]
    with suppress(Error):  # LLVM alone will do
        folders.append(find_toolchain().llvm_bin)
    own = [os.path.join(folder, name) for folder in folders if folder]
    on_path = [path for folder in os.get_exec_path() for path in glob.glob(f"{glob.escape(folder)}/{name}*")]
    on_path.sort(key=lambda path: -int(re.sub(r"\D", "", os.path.basename(path)) or 999))
    return list({os.path.realpath(path): None for path in (*own, *on_path) if os.access(path, os.X_OK)})
