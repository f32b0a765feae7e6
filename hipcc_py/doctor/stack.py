"""Finds the three libraries that must be of one ROCm release: the HIP runtime, ROCr beneath it, and COMGR beside it.

Each has version numbers of its own. AMD's packages also put the release in the file's name, as in
`libamd_comgr.so.2.6.60002` for ROCm 6.0.2; other builds are placed by a table.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.files.locate import open_binary
from hipcc_py.bundler.gpu.releases import Release, format_release, release_of, runtime_release
from hipcc_py.console import environment
from hipcc_py.toolchain.installation import Toolchain

from .comgr import ask_comgr
from .loader import RUNTIME, Library, Loader

ROCR, COMGR = "libhsa-runtime64.so", "libamd_comgr.so"
Span = tuple[Release, Release]  # the first and the last release that shipped a version

_LATEST = (99, 0)
_ROCR_RELEASES: dict[Release, Span] = {
    (1, 4): ((4, 5), (5, 0)),
    (1, 5): ((5, 0), (5, 2)),
    (1, 6): ((5, 2), (5, 3)),
    (1, 7): ((5, 3), (5, 4)),
    (1, 8): ((5, 5), (5, 5)),
    (1, 9): ((5, 6), (5, 6)),
    (1, 11): ((5, 7), (5, 7)),
    (1, 12): ((6, 0), (6, 0)),
    (1, 13): ((6, 1), (6, 2)),
    (1, 14): ((6, 2), (6, 3)),
    (1, 15): ((6, 4), (6, 4)),
    (1, 18): ((7, 0), _LATEST),
}
_COMGR_RELEASES: dict[Release, Span] = {
    (2, 4): ((5, 0), (5, 4)),
    (2, 5): ((5, 5), (5, 7)),
    (2, 6): ((6, 0), (6, 0)),
    (2, 7): ((6, 1), (6, 1)),
    (2, 8): ((6, 2), (6, 3)),
    (3, 0): ((6, 4), _LATEST),
}


class Component(NamedTuple):
    title: str
    library: Library
    version: str = ""
    releases: Span | None = None
    processors: frozenset[str] = frozenset()  # none if we cannot tell
    failure: str = ""

    @property
    def release_text(self) -> str:
        if self.releases is None:
            return "an unknown ROCm release"
        first, last = map(format_release, self.releases)
        if self.releases[1] == _LATEST:
            return f"ROCm {first} or later"
        return f"ROCm {first}" if first == last else f"ROCm {first} to {last}"


def load_libraries(program: str | None, toolchain: Toolchain | None) -> Loader:
    if program:
        loader = Loader()
        loader.load(Library(program, program, ""))
        if loaded(loader, RUNTIME):
            return loader
    # Without a program, or for one that opens the runtime itself: what the toolchain would link.
    library = toolchain.runtime_library if toolchain else None
    loader = loader if program else Loader(library and os.path.dirname(library))
    linked = os.path.basename(os.path.realpath(library)) if library and RUNTIME in library else RUNTIME
    name = ".".join(linked.split(".")[:3])
    if not program or loader.find(name, None).path:
        loader.open(name, None)
    return loader


def runtime_loaded_by(path: str) -> Release | None:
    """The release of the libamdhip64 that a file would load here. None also if the file is damaged."""
    with suppress(Error):
        image = open_binary(path).image
        if image and (name := next((name for name in image.needed if name.startswith(RUNTIME)), None)):
            found = Loader(environment.text("HIP_LIB_PATH")).find(name, Library(path, os.path.abspath(path), ""))
            return runtime_release([found.path]) if found.path else None
    return None


def open_stack(loader: Loader) -> list[Library]:
    """The runtime that `loader` has loaded, if any. If it is found, also ROCr and COMGR as it would find them."""
    runtime = loaded(loader, RUNTIME)
    if runtime is None or runtime.path is None:
        return [runtime] if runtime else []
    rocr = loaded(loader, ROCR) or loader.open(f"{ROCR}.1", runtime)
    # Most runtimes open COMGR by a name that is only in their code.
    if opened := re.search(rb"libamd_comgr\.so\.\d{1,3}", map_file(runtime.path)):
        name = opened[0].decode()
        comgr = loader.loaded.get(name) or _by_another_name(loader) or loader.open(name, runtime)
    else:
        comgr = loaded(loader, COMGR) or loader.open(f"{COMGR}.2", runtime)
    return [runtime, rocr, comgr]


def _by_another_name(loader: Loader) -> Library | None:
    """A COMGR that a wheel has renamed. One with another version in its name is a second one."""
    comgr = loaded(loader, COMGR)
    return comgr if comgr and not comgr.name.startswith(f"{COMGR}.") else None


def find_stack(loader: Loader) -> list[Component]:
    """The same libraries, with what can be learnt of each."""
    libraries = open_stack(loader)
    if not (libraries and libraries[0].path):
        return [Component("HIP runtime", each) for each in libraries]
    runtime, rocr, comgr = libraries
    assert runtime.path
    release = runtime_release([os.path.join(os.path.dirname(runtime.path), runtime.name.rpartition("/")[2])])
    version = ".".join(map(str, _numbers(runtime.path)))
    stack = [
        Component("HIP runtime", runtime, version, release and (release, release), _processors_named(runtime.path))
    ]
    stack.append(_placed("ROCr", rocr, _ROCR_RELEASES)._replace(processors=_processors_named(rocr.path)))
    if comgr.path is None:
        return [*stack, Component("COMGR", comgr)]
    answer = ask_comgr(comgr.path)
    placed = _placed("COMGR", comgr, _COMGR_RELEASES, answer.version)
    return [*stack, placed._replace(processors=answer.processors, failure=answer.failure)]


def loaded(loader: Loader, stem: str) -> Library | None:
    return next((library for name, library in loader.loaded.items() if is_named(name, stem)), None)


def is_named(name: str, stem: str) -> bool:
    """Also with a version after it, or with the hash that auditwheel puts in the name."""
    return re.sub(r"-[0-9a-f]{8}(?=\.so)", "", os.path.basename(name)).startswith(stem)


def _placed(title: str, library: Library, table: Mapping[Release, Span], stated: Release | None = None) -> Component:
    numbers = _numbers(library.path) if library.path else []
    version = stated
    if not stated and len(numbers) > 1:
        version = numbers[0], numbers[1]
    releases = table.get(version) if version else None
    if len(numbers) > 2 and 30000 <= numbers[2] < 1000000:  # AMD's own name for it, such as 60002
        releases = (release := release_of(*divmod(numbers[2] // 100, 100)), release)
    return Component(title, library, ".".join(map(str, numbers if len(numbers) > 1 else version or ())), releases)


def _numbers(path: str) -> list[int]:
    suffix = re.search(r"\.so((?:\.\d{1,9})*)", os.path.basename(os.path.realpath(path)))
    return [int(number) for number in suffix[1].split(".")[1:]] if suffix else []


def _processors_named(path: str | None) -> frozenset[str]:
    """The runtime and ROCr each hold a table of the processors that they take."""
    matches = re.finditer(rb"gfx[0-9a-f]{3,4}(?=[\0:])", map_file(path)) if path else ()
    return frozenset(match[0].decode() for match in matches)
