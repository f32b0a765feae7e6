"""Examines the wheels installed in a Python environment. Their files are read, and none is imported."""

import csv
import glob
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from hipcc_py.bundler.base.binary import decode, map_file
from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.check.verdict import check_binaries
from hipcc_py.bundler.elf import archive
from hipcc_py.bundler.elf.dependencies import read_dependencies
from hipcc_py.bundler.files.containers import is_known
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console.errors import UsageError

from .diagnosis import about_setup
from .loader import Library, Loader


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
        self.runtimes: dict[str, dict[str, str | None]] = {}
        """For each wheel, the names by which it needs the HIP runtime, and where each is found."""
        needs = self._find_runtimes()
        # A wheel may hold a library for each ROCm, and load the one that fits.
        served = {self._owners[file] for file, (_, found) in needs.items() if found}
        for file, (name, found) in needs.items():
            if found or self._owners[file] not in served:
                self.runtimes.setdefault(self._owners[file], {})[name] = found
            else:
                del self._owners[file]

    def _find_runtimes(self) -> dict[str, tuple[str, str | None]]:
        loader, by_name, needs = Loader(), {os.path.basename(file): file for file in self._owners}, {}
        for file in self._owners:
            with suppress(Error):  # it is no library, or `check` will say what is wrong
                for name in (each for each in read_dependencies(file).needed if each.startswith("libamdhip64")):
                    # A wheel may load another's library by its path, before its own.
                    found = loader.find(name, Library(file, file, "")).path or by_name.get(name)
                    needs[file] = name, found and os.path.realpath(found)
        return needs

    def examine_runtimes(self) -> Iterator[Finding]:
        for wheel, needs in (each for each in self.runtimes.items() if not any(each[1].values())):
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

    def examine_device_code(self, gpus: Sequence[TargetId]) -> Iterator[Finding]:
        """All together, as one wheel may hold the code for another's library."""
        binaries = (Binary(map_file(file), file) for file in self._owners)
        for found in check_binaries(self._top, binaries, gpus, None).findings:
            if found.file != self._top:  # an environment need not hold device code
                start = found.file.partition("*")[0]
                wheels = dict.fromkeys(wheel for file, wheel in self._owners.items() if file.startswith(start))
                cure = "Install a build of the wheel for this GPU." if found.kind == "no-code-for-gpu" else found.cure
                yield found._replace(file=f"{', '.join(wheels)} ({os.path.relpath(found.file, self._top)})", cure=cure)


def _wheel_name(record: str) -> str:
    return os.path.basename(os.path.dirname(record)).removesuffix(".dist-info").replace("-", " ", 1)


def _binary_files(record: str) -> Iterator[str]:
    """Those that a program may load."""
    try:
        rows = list(csv.reader(decode(bytes(map_file(record))).replace("\0", "").splitlines()))
    except csv.Error as error:
        raise Error(f"{printable(record)}: it is damaged ({error}); install the wheel again") from None
    for path in (os.path.normpath(os.path.join(record, "..", "..", row[0])) for row in rows if row):
        if os.path.isfile(path) and is_known(data := map_file(path)) and not archive.is_archive(data):
            yield path
