"""The kernels of code objects as LLVM lists them, for processors that the COMGR at hand is too old for."""

import subprocess
import tempfile
from collections.abc import Iterable

from tests.support.fat_binary import Entry
from tests.support.toolchains import CLANG_22


def kernels_by_llvm(entries: Iterable[Entry]) -> dict[str, list[str]]:
    """The sorted kernels of each target: those that have a descriptor, by llvm-nm."""
    found: dict[str, list[str]] = {}
    for entry in entries:
        with tempfile.NamedTemporaryFile() as file:
            file.write(entry.image)
            file.flush()
            command = [CLANG_22.clang_folder / "llvm-nm", "--defined-only", "--just-symbol-name", file.name]
            symbols = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        found.setdefault(entry.target, []).extend(name[:-3] for name in symbols if name.endswith(".kd"))
    return {target: sorted(names) for target, names in found.items()}
