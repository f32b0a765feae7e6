"""Examines the wheels installed in a Python environment. Their files are read, and none is imported."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.base.binary import decode, map_file
from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.check.verdict import check_binaries
from hipcc_py.bundler.elf import archive, elf
from hipcc_py.bundler.elf.dependencies import read_dependencies
from hipcc_py.bundler.files.containers import is_known
from hipcc_py.bundler.files.locate import Binary, open_binary
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.repair.manifests import read_record
from hipcc_py.console.errors import UsageError

from .binding import NotBound, examine_stacks, examine_symbols, is_library
from .device_code import KernelFolder, kernel_folders
from .diagnosis import about_setup, examine_comgrs, examine_libraries
from .loader import BY_A_WHEEL, RUNTIME, Library, Loader
from .stack import COMGR, is_named, open_stack


class _Examined(NamedTuple):
    file: str
    findings: list[Finding]
    why_unbound: str

    def badness(self) -> tuple[bool, bool, int]:
        return bool(self.why_unbound), any(each.severity == "error" for each in self.findings), len(self.findings)


class Environment:
    def __init__(self, path: str) -> None:
        """`path` is a virtual environment, its interpreter, or a folder of installed wheels."""
        self._top = os.path.abspath(path if os.path.isdir(path) else os.path.join(path, "..", ".."))
        places = ("", "lib*/python*/*-packages")
        patterns = (os.path.join(glob.escape(self._top), each, "*.dist-info", "RECORD") for each in places)
        records = sorted({os.path.realpath(found) for each in patterns for found in glob.glob(each)})
        if not os.path.exists(path) or not (records or os.path.exists(os.path.join(self._top, "pyvenv.cfg"))):
            raise UsageError(f"{printable(path)} is no Python environment; name the folder that holds bin/python")
        self._owners = {file: _wheel_name(record) for record in records for file in _binary_files(record)}
        self.unbound: list[str] = []
        """The files whose symbols the loader could not bind, each with the reason."""
        self.has_device_code = False
        """Known after `examine_device_code`."""
        self.runtimes: dict[str, dict[str, str | None]] = {}
        """For each wheel, the names by which it needs the HIP runtime, and where each is found."""
        self._users: dict[str, Loader] = {}  # the files that use HIP, each with what it loads
        needs = dict(self._find_runtimes())
        # A wheel may hold a library for each ROCm, and load the one that fits.
        served = {self._owners[file] for file, runtime in needs.items() if runtime.path}
        for file, runtime in needs.items():
            if runtime.path or self._owners[file] not in served:
                found = runtime.path and os.path.realpath(runtime.path)
                self.runtimes.setdefault(self._owners[file], {})[runtime.name] = found
            else:
                del self._owners[file]
        self._drop_indirect_users()

    def _find_runtimes(self) -> Iterator[tuple[str, Library]]:
        by_name = {os.path.basename(file): file for file in self._owners}
        for file in self._owners:
            with suppress(Error):  # it is no library, or `check` will say what is wrong
                # One with kernels may leave it to another library, such as hipBLAS, to bring the runtime.
                if (
                    any(is_named(name, RUNTIME) for name in read_dependencies(file).needed)
                    or open_binary(file).wrappers
                ):
                    loader = Loader(in_wheels=by_name)
                    loader.load(Library(file, file, ""))
                    stack = open_stack(loader)
                    if not stack or stack[0].path:
                        self._users[file] = loader
                    if stack:
                        yield file, stack[0]

    def _drop_indirect_users(self) -> None:
        """A library that another file loads is examined as part of that one, whose search paths it may rely on."""
        for file in list(self._users):
            if file in self._users:
                for path in self._users[file].paths:
                    if (real := os.path.realpath(path)) != file:
                        self._users.pop(real, None)

    @property
    def files(self) -> list[str]:
        return list(self._owners)

    def stack(self) -> list[Library]:
        """The runtime, ROCr and COMGR of the first file that finds a runtime."""
        return next(filter(None, map(open_stack, self._users.values())), [])

    def folders_elsewhere(self) -> list[KernelFolder]:
        """The kernel folders that are not among the wheels' own files."""
        libraries = (each for loader in self._users.values() for each in loader.loaded.values())
        folders = {(each.title, each.path): each for each in kernel_folders(libraries)}.values()
        return [each for each in folders if not (each.path and self._files_under(each.path))]

    def _files_under(self, start: str) -> list[str]:
        return [file for file in self._owners if file.startswith(start)]

    def examine_runtimes(self) -> Iterator[Finding]:
        for wheel, needs in self.runtimes.items():
            if not any(needs.values()):
                cure = "Install that ROCm, or a build of the wheel for the ROCm that you have."
                yield about_setup("error", printable(f"{wheel} needs {' or '.join(needs)}, which is not found"), cure)
        found = {wheel: needs for wheel, needs in self.runtimes.items() if any(needs.values())}
        if found and not set.intersection(*(set(needs.values()) for needs in found.values())):
            users = "; ".join(f"{wheel} loads {path}" for wheel, needs in found.items() for path in needs.values())
            # Of libraries with one name, the first that is loaded serves all.
            is_one = set.intersection(*map(set, found.values()))
            cause = "the order of imports decides which HIP runtime is used" if is_one else "two HIP runtimes clash"
            cure = "Install wheels that are all built for one ROCm, or keep them in separate environments."
            yield about_setup("warning" if is_one else "error", f"{cause}: {printable(users)}", cure)

    def examine_libraries(self) -> Iterator[Finding]:
        """Files whose names differ only in their numbers are taken to be for one ROCm each, so one of them must do."""
        alternatives: dict[str, list[_Examined]] = {}
        for file, loader in self._users.items():
            key = os.path.join(os.path.dirname(file), re.sub(r"\d+", "", os.path.basename(file)))
            alternatives.setdefault(key, []).append(self._examine_user(file, loader))
        for outcomes in alternatives.values():
            best = min(outcomes, key=_Examined.badness)
            yield from best.findings
            if best.why_unbound:
                self.unbound.append(f"the symbols of {printable(os.path.basename(best.file))} ({best.why_unbound})")
        yield from self._examine_comgrs()

    def _examine_user(self, file: str, loader: Loader) -> _Examined:
        missing = [each for each in loader.loaded.values() if each.path is None]
        # Python code may find such a library, or never import this file.
        findings = [each._replace(file=file, severity="warning") for each in examine_libraries(missing)]
        if is_library(file):
            findings += examine_stacks([file, *loader.paths])
        preloaded = [each.path for each in loader.loaded.values() if each.path and each.found_by == BY_A_WHEEL]
        try:
            findings += examine_symbols(file, preloaded, self._is_provided)
        except NotBound as reason:
            return _Examined(file, findings, str(reason))
        return _Examined(file, findings, "a library is not found" if missing else "")

    def _is_provided(self, symbol: str) -> bool:
        """A wheel may open a library with RTLD_GLOBAL for others to use. The runtime that counts is the one found."""
        return not symbol.startswith(("hip", "__hip", "hsa_")) and symbol in self._exported

    @cached_property
    def _exported(self) -> set[str]:
        names: set[str] = set()
        for file in self._owners:
            with suppress(Error):
                if host := open_binary(file).host:
                    names.update(each.name for each in host.symbol_table(elf.SHT_DYNSYM) if each.defined)
        return names

    def _examine_comgrs(self) -> Iterator[Finding]:
        """A wheel opens the COMGR that it brings by its path, whichever one the loader has found by name."""
        brought: dict[str, list[str]] = {}  # a wheel holds no links, so it may have one COMGR under several names
        for file, wheel in self._owners.items():
            if is_named(file, COMGR):
                brought.setdefault(wheel, []).append(os.path.realpath(file))
        certain, possible = list[Finding](), list[str]()
        for file, loader in self._users.items():
            found = [os.path.realpath(each) for each in loader.paths if is_named(each, COMGR)]
            if (own := brought.get(self._owners[file])) and set(own).isdisjoint(found):
                found.append(own[0])
            certain += examine_comgrs(found, "error")
            possible += found
        possible += [own[0] for own in brought.values() if set(own).isdisjoint(possible)]
        yield from certain or examine_comgrs(possible, "warning")  # different wheels need not meet in one process

    def examine_device_code(self, gpus: Sequence[TargetId]) -> Iterator[Finding]:
        """All together, as one wheel may hold the code for another's library."""
        binaries = (Binary(map_file(file), file) for file in self._owners)
        verdict = check_binaries(self._top, binaries, gpus, None)
        self.has_device_code = verdict.bundle_count > 0
        for found in verdict.findings:
            if found.file != self._top:  # an environment need not hold device code
                cure = "Install a build of the wheel for this GPU." if found.kind == "no-code-for-gpu" else found.cure
                yield found._replace(cure=cure)

    def with_wheel(self, found: Finding) -> Finding:
        """Name the wheels that hold the finding's file, or its set of files."""
        files = self._files_under(found.file.partition("*")[0]) if found.file else []
        if not files:
            return found
        wheels = ", ".join(dict.fromkeys(self._owners[file] for file in files))
        return found._replace(file=f"{wheels} ({os.path.relpath(found.file, self._top)})")


def _wheel_name(record: str) -> str:
    return os.path.basename(os.path.dirname(record)).removesuffix(".dist-info").replace("-", " ", 1)


def _binary_files(record: str) -> Iterator[str]:
    """Those that a program may load."""
    try:
        rows = read_record(decode(map_file(record)))
    except ValueError as error:
        raise Error(f"{printable(record)}: it is damaged ({error}); install the wheel again") from None
    for name, *_ in rows:
        path = os.path.normpath(os.path.join(record, "..", "..", name))
        if os.path.isfile(path) and is_known(data := map_file(path)) and not archive.is_archive(data):
            yield path
