"""Builds inputs that many tests share once per run, however many xdist workers ask for them."""

import fcntl
import shutil
from collections.abc import Callable
from pathlib import Path

from tests.support.sandbox import Sandbox


def copy_prebuilt(build: Callable[[Sandbox], None], box: Sandbox, session_folder: Path) -> None:
    """Copies into `box` the files that `build` makes with the same toolchain."""
    name = f"{build.__module__}.{build.__name__}-{box.toolchain.name}"
    built, scratch = session_folder / name, session_folder / f"{name}.building"
    with open(session_folder / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not built.exists():
            shutil.rmtree(scratch, ignore_errors=True)
            builder = Sandbox(scratch, box.toolchain, session_folder)
            build(builder)
            builder.folder.rename(built)
    shutil.copytree(built, box.folder, dirs_exist_ok=True)
