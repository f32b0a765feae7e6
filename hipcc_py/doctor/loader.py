"""Finds the shared libraries that a program would load, as glibc's loader does. Nothing of it is run.

A name is looked for in the RPATH of the file that needs it and of those above it (unless that file has a RUNPATH),
then in LD_LIBRARY_PATH, the file's RUNPATH, the loader's cache and the system's folders.
"""

import os
import re
import shutil
import subprocess
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.elf.dependencies import Dependencies, read_dependencies
from hipcc_py.console import environment

RUNTIME = "libamdhip64.so"
BY_A_WHEEL = "a wheel"
_SYSTEM_FOLDERS = ("/lib64", "/usr/lib64", "/lib", "/usr/lib")
_PATIENCE_SECONDS = 30


class Library(NamedTuple):
    name: str  # as it is asked for
    path: str | None  # None if it is nowhere
    found_by: str
    needed_by: "Library | None" = None


class Loader:
    def __init__(self, runtime_folder: str | None = None, in_wheels: Mapping[str, str] | None = None) -> None:
        """`runtime_folder` is the toolchain's, which stands in for the RUNPATH of a program yet to be built.

        `in_wheels` has the path of each library of a Python environment by its name. A wheel may load one by its path.
        """
        self._runtime_folder, self._in_wheels = runtime_folder, in_wheels or {}
        self._dependencies = cache(read_dependencies)
        self.loaded: dict[str, Library] = {}

    def load(self, root: Library) -> None:
        """Add what `root` needs, breadth first. As in the loader, the first file to need a name decides for all."""
        queue = deque([root])
        while queue:
            library = queue.popleft()
            names = self._dependencies(library.path).needed if library.path else []
            preloaded = re.findall(r"[^\s:]+", environment.text("LD_PRELOAD") or "") if not self.loaded else []
            for name in (*preloaded, *names):
                if os.path.basename(name) not in self.loaded:
                    found = self.find(name, library)
                    if found.path or name not in preloaded:
                        self.loaded[os.path.basename(name)] = found
                        queue.append(found)

    def open(self, name: str, opener: Library | None) -> Library:
        """As `dlopen` would."""
        if name not in self.loaded:
            self.loaded[name] = self.find(name, opener)
            self.load(self.loaded[name])
        return self.loaded[name]

    @property
    def paths(self) -> list[str]:
        """Those of the libraries that were found."""
        return [each.path for each in self.loaded.values() if each.path]

    def find(self, name: str, needer: Library | None) -> Library:
        machine = self._dependencies(needer.path).machine if needer and needer.path else None
        for path, found_by in self._candidates(name, needer):
            with suppress(Error):  # the loader passes over what is for another machine
                if os.path.isfile(path) and machine in (None, self._dependencies(path).machine):
                    return Library(name, os.path.abspath(path), found_by, needer)
        return Library(name, None, "", needer)

    def _candidates(self, name: str, needer: Library | None) -> Iterator[tuple[str, str]]:
        if "/" in name:
            yield name, "its path"
            return
        own = self._of(needer)
        above = None if own.runpath else needer
        while above:
            if not self._of(above).runpath:
                yield from ((os.path.join(each, name), "RPATH") for each in _expand(self._of(above).rpath, above))
            above = above.needed_by
        if variable := environment.text("LD_LIBRARY_PATH"):
            yield from ((os.path.join(each, name), "LD_LIBRARY_PATH") for each in re.split("[:;]", variable))
        if needer:
            yield from ((os.path.join(each, name), "RUNPATH") for each in _expand(own.runpath, needer))
        if self._runtime_folder and name.startswith(RUNTIME):
            yield os.path.join(self._runtime_folder, name), "the toolchain"
        yield from ((path, "the loader's cache") for path in _loader_cache().get(name, ()))
        multiarch = (f"{top}/{os.uname().machine}-linux-gnu" for top in ("/lib", "/usr/lib"))
        yield from ((os.path.join(each, name), "the system's folders") for each in (*multiarch, *_SYSTEM_FOLDERS))
        if name in self._in_wheels:
            yield self._in_wheels[name], BY_A_WHEEL

    def _of(self, library: Library | None) -> Dependencies:
        return self._dependencies(library.path) if library and library.path else Dependencies(0, [], [], [])


@cache
def _loader_cache() -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    if ldconfig := shutil.which("ldconfig", path=os.pathsep.join(["/sbin", "/usr/sbin", *os.get_exec_path()])):
        with suppress(OSError, subprocess.TimeoutExpired):
            listing = subprocess.run([ldconfig, "-p"], capture_output=True, timeout=_PATIENCE_SECONDS).stdout
            for name, path in re.findall(r"(?m)^\s+(\S+) .* => (.*)$", os.fsdecode(listing)):
                paths.setdefault(name, []).append(path)
    return paths


def _expand(folders: Sequence[str], library: Library) -> Iterator[str]:
    # A program's own links are followed; a library's are not.
    path = (library.path if library.needed_by else os.path.realpath(library.path or "")) or ""
    return (re.sub(r"\$ORIGIN\b|\$\{ORIGIN\}", lambda _: os.path.dirname(path), each) for each in folders)
