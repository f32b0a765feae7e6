"""Keeps the link map and the linker's depfile in scratch, until the link has succeeded."""

import os
from collections.abc import Mapping, Sequence

from hipcc_py.bundler.base.depfiles import without_input
from hipcc_py.bundler.base.output import write_atomically
from hipcc_py.linker.interface.protocols import Driver

from .host_line import LinkerArgument, last_value


class SideFile:
    def __init__(self, option: str, arguments: Sequence[LinkerArgument], driver: Driver) -> None:
        self.scratch = driver.scratch_path(option)
        self.redirection = f"--{option}={self.scratch}"
        path = last_value(arguments, option)
        linker_names_it = path is None or path == "-" or "%" in path or os.path.isdir(path)
        self.wanted = None if linker_names_it else path

    def read(self) -> str:
        try:
            with open(self.scratch, "rb") as file:
                return os.fsdecode(file.read())
        except FileNotFoundError:
            return ""

    def publish(self, real_names: Mapping[str, str], dropped: Sequence[str] = ()) -> None:
        """Write the user's file as if there had been no scratch files, which make would never find again."""
        if not self.wanted or not (text := self.read()):
            return
        for path in dropped:
            text = without_input(text, _spellings(path))
        for scratch, real in real_names.items():
            for old, new in zip(_spellings(scratch), _spellings(real), strict=True):
                text = text.replace(old, new)
        write_atomically(self.wanted, [os.fsencode(text)])


def _spellings(path: str) -> list[str]:
    return [path, os.path.normpath(path).replace(" ", "\\ ")]
