"""Has the system's loader bind a file's symbols, as `ldd -r` does. No constructor or resolver of the file is run."""

import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence

from hipcc_py.bundler.base.binary import decode, map_file
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.check.findings import Finding, Severity
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import Image
from hipcc_py.reports.wording import some_of
from hipcc_py.toolchain.layouts import is_system_folder

from .diagnosis import about_setup

_PT_GNU_STACK = 0x6474E551
_AUDIT_TAGS = (0x6FFFFEFB, 0x6FFFFEFC)  # DT_DEPAUDIT and DT_AUDIT name libraries that the loader runs even so
_FIRST_STRICT_GLIBC = (2, 41)
_PATIENCE_SECONDS = 120
_UNDEFINED = re.compile(r"(?m)^(?:undefined symbol: |symbol )([^\s,]+)(?:,? version (\S+))?.*\t\((.*)\)$")
_NO_VERSION = re.compile(r"(?m): ([^:\n]*): version `(.*)' not found \(required by (.*)\)$")
_ONE_BUILD = "Use the libraries that it was built against, or newer ones; LD_LIBRARY_PATH may bring older ones."


class NotBound(Exception):
    """The loader could not be asked. The message says why."""


def is_library(path: str) -> bool:
    return _interpreter(path) is None


def examine_symbols(
    path: str, preloaded: Sequence[str] = (), is_provided: Callable[[str], bool] = lambda _: False
) -> Iterator[Finding]:
    """`preloaded` are libraries that the process has by then, and `is_provided` tells the symbols that it has."""
    own = _interpreter(path)
    if own and not os.path.exists(own):
        cause = f"its loader, {printable(own)}, is not found"
        yield about_setup("error", cause, "Build it for this system.")._replace(file=path)
        return
    said = _trace(path, own, preloaded)
    for library, version, needer in _NO_VERSION.findall(said):
        cause = f"it needs the symbol version {version}, which {library} lacks"
        yield about_setup("error", printable(cause), _ONE_BUILD)._replace(file=needer)
    if "=> not found" in said:  # then that library's symbols are all undefined, and it has its own finding
        return
    if refusal := re.search(r"error while loading shared libraries: (.*)", said):
        if "No such file" not in refusal[1]:
            cause = f"the system's loader refuses it: {printable(refusal[1])}"
            yield about_setup("error", cause, "Install or build that file again.")._replace(file=path)
        return
    undefined: dict[str, list[str]] = {}
    for name, version, needer in _UNDEFINED.findall(said):
        is_pythons = own is None and name.startswith(("Py", "_Py"))  # the interpreter gives a module these
        if not (is_pythons or is_provided(name)):
            undefined.setdefault(needer, []).append(demangle(name) + (f"@{version}" if version else ""))
    cure = _ONE_BUILD if own else f"{_ONE_BUILD} If the program that opens it defines them, it does no harm."
    for needer, names in undefined.items():
        cause = f"no library that would be loaded defines {some_of(list(dict.fromkeys(names)), 8)}"
        yield about_setup("error", printable(cause), cure)._replace(file=needer)


def _trace(path: str, own: str | None, preloaded: Sequence[str]) -> str:
    """Always by the loader that started Python. One that the file names would be the file's choice of code."""
    loader, image = _interpreter(sys.executable), _image(path)
    if loader is None or _glibc() is None:
        raise NotBound("this system's loader is not glibc's")
    is_foreign = image.elf.header.machine != _image(loader).elf.header.machine
    if is_foreign or (own and not os.path.samefile(own, loader)):
        raise NotBound("it is for another loader")
    if any(tag in image.tags for tag in _AUDIT_TAGS):
        raise NotBound("the loader would run its audit library")
    if not image.needed and own is None and image.elf.header.entry:
        raise NotBound("it is linked statically")
    variables = {
        "LD_TRACE_LOADED_OBJECTS": "1",
        "LD_WARN": "1",
        "LD_BIND_NOW": "1",
        "LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", ""),
        "LD_PRELOAD": " ".join([os.environ.get("LD_PRELOAD", ""), *preloaded]),
    }
    command = [loader, os.path.realpath(path) if own else os.path.abspath(path)]  # as $ORIGIN is for each
    try:
        run = subprocess.run(
            command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise NotBound(f"the loader gave no answer in {_PATIENCE_SECONDS} seconds") from None
    said = os.fsdecode(run.stdout + run.stderr)
    if run.returncode and "error while loading shared libraries" not in said:
        said += f"\nerror while loading shared libraries: it ends with status {run.returncode}"
    return said


def examine_stacks(libraries: Sequence[str]) -> Iterator[Finding]:
    """For libraries that come by `dlopen`, as a Python module's do. Only opening one would show this, and run it."""
    is_strict = (_glibc() or (0, 0)) >= _FIRST_STRICT_GLIBC
    is_allowed = "glibc.rtld.execstack=2" in os.environ.get("GLIBC_TUNABLES", "")
    severity: Severity = "error" if is_strict and not is_allowed else "warning"
    cause = "it asks for an executable stack, so glibc 2.41 and later refuse to dlopen it"
    cure = "Link it with -Wl,-z,noexecstack, or run `patchelf --clear-execstack` on it."
    for path in libraries:
        if severity == "warning" and is_system_folder(os.path.dirname(path)):
            continue  # it stays on this system, where it loads
        file = _image(path).elf
        stacks = file.segments_of(_PT_GNU_STACK)
        is_implied = not stacks and file.header.machine == elf.EM_X86_64
        if is_implied or any(each.flags & elf.PF_X for each in stacks):
            yield about_setup(severity, cause, cure)._replace(file=path)


def _image(path: str) -> Image:
    with reading(path):
        return Image(elf.Elf(map_file(path)))


def _interpreter(path: str) -> str | None:
    file = _image(path).elf
    for segment in file.segments_of(elf.PT_INTERP):
        return decode(bytes(file.data[segment.offset :][: min(segment.filesz, 4096)]).partition(b"\0")[0])
    return None


def _glibc() -> tuple[int, int] | None:
    try:
        match = re.match(r"glibc (\d+)\.(\d+)", os.confstr("CS_GNU_LIBC_VERSION") or "")
    except (OSError, ValueError):
        return None
    return (int(match[1]), int(match[2])) if match else None
