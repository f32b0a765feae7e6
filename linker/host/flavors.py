"""Finds which host linker a program is: GNU ld, gold, lld or mold. Each has its own way to say what it took."""

import os
from functools import cached_property

from hipcc_py.linker.interface.jobs import Job
from hipcc_py.linker.interface.protocols import Driver

_FLAVORS = ("lld", "gold", "mold", "bfd")


class LinkerProgram:
    def __init__(self, path: str, driver: Driver) -> None:
        self.path, self._driver = path, driver

    @cached_property
    def flavor(self) -> str:
        name = os.path.basename(os.path.realpath(self.path))
        if not any(flavor in name for flavor in _FLAVORS):
            name = self._answer_to("--version").lower()
        return next((flavor for flavor in _FLAVORS if flavor in name), "bfd")

    @cached_property
    def needs_dependency_file(self) -> bool:
        """Whether only that file lists the archives that gave no member."""
        if self.flavor == "gold":  # it has the option from 2.36 on
            return "--dependency-file" in self._answer_to("--help")
        return self.flavor != "bfd"

    @property
    def needs_map(self) -> bool:
        """Mold names the members that it took only in its map, which it writes only if the link succeeds."""
        return self.flavor == "mold"

    @property
    def hides_bitcode(self) -> bool:
        """Whether it does not say which members it gave to its LTO plugin."""
        return self.flavor in ("gold", "mold")

    def _answer_to(self, option: str) -> str:
        return os.fsdecode(self._driver.run([Job([self.path, option])])[0].stdout)
