"""Repairs a whole folder or wheel. The result appears whole or not at all."""

import copy
import os
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, NamedTuple

from hipcc_py.bundler.base.binary import map_file, pieces_of
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.base.file_attributes import take_after
from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.base.output import reporting, staged
from hipcc_py.bundler.files import packages
from hipcc_py.bundler.files.device_code import StrPath
from hipcc_py.bundler.files.package_kinds import is_zip
from hipcc_py.bundler.gpu.releases import parse_release
from hipcc_py.bundler.gpu.targets import TargetId

from .folders import open_folder
from .options import Progress, RepairError, RepairOptions, no_progress, parse_kept, require_served
from .pruning import NumberedFiles, Pruning, matters

_HEAD_SIZE = 64


class PackageRepair(NamedTuple):
    old_size: int
    new_size: int
    rewritten: tuple[str, ...]
    dropped: tuple[str, ...]
    faults: tuple[str, ...]  # what is still wrong, for people
    warnings: tuple[str, ...]


def repair_package(
    path: StrPath,
    output: StrPath | None,
    *,
    keep: Iterable[str | TargetId] = (),
    compress: bool | None = None,
    rocm: str | None = None,
    strip_debug: bool = False,
    progress: Progress | None = None,
) -> PackageRepair:
    """Repair each file as `plan_repair` would, and drop the loose code that no GPU of `keep` loads.

    `output` may be `path` itself. With None, the result is made but not kept.
    """
    path, keep = os.fspath(path), [keep] if isinstance(keep, str) else list(keep)
    options = RepairOptions(parse_kept(keep), compress, parse_release(rocm) if rocm else None, None, {}, strip_debug)
    progress = progress or no_progress
    output = None if output is None else os.fspath(output)
    with ExitStack() as stack:
        package = open_folder(path, output, stack) if os.path.isdir(path) else _Wheel(path, output, stack)
        with reporting(output or tempfile.gettempdir()):
            pruning = Pruning(path, options, package.scratch_for)
            pruning.run(package.sources(), package.links_to, progress)
            require_served(path, keep, pruning.served)
            sizes = package.write(pruning, progress)
    lists = (pruning.rewritten, pruning.dropped, pruning.faults, pruning.warnings + package.warnings)
    return PackageRepair(*sizes, *(tuple(sorted(each)) for each in lists))


class _Wheel:
    """It has the methods of a `Folder`."""

    def __init__(self, path: str, output: str | None, stack: ExitStack) -> None:
        self.warnings: list[str] = []
        self._path, self._data = path, map_file(path)
        if not is_zip(self._data) or path.endswith(".conda"):
            raise RepairError(f"{printable(path)}: only a wheel is repaired whole. Unpack it, and repair the folder.")
        if output is None:
            output = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(prefix="hipcc-py-")), "repaired")
        self._in_place = os.path.exists(output) and os.path.samefile(output, path)
        self._result = stack.enter_context(staged(os.path.realpath(output) if self._in_place else output))
        scratch = tempfile.TemporaryDirectory(dir=os.path.dirname(self._result))
        self._scratch = NumberedFiles(stack.enter_context(scratch))

    def scratch_for(self, name: str) -> str:
        return self._scratch.new_path()

    def links_to(self, names: set[str]) -> set[str]:
        """A wheel holds no links."""
        return set()

    def sources(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, head, rest in self._pieces():
            if name in found:
                raise RepairError(f"{printable(self._path)}: it has {printable(name)} twice. Build it again.")
            if matters(name, memoryview(head)):
                found[name] = self._scratch.new_path()
                with open(found[name], "wb") as file:
                    file.write(head)
                    file.writelines(rest)
        return found

    def write(self, pruning: Pruning, progress: Progress) -> tuple[int, int]:
        members = packages.open_zip(self._data).infolist()
        with zipfile.ZipFile(self._result, "w") as wheel:
            for number, (old, (name, head, rest)) in enumerate(zip(members, self._pieces(), strict=True)):
                progress("Writing", number, len(members))
                member, source = copy.copy(old), pruning.rewritten.get(name)
                if source:
                    member.file_size, head, rest = os.path.getsize(source), b"", pieces_of([map_file(source)])
                if name not in pruning.dropped:
                    with wheel.open(member, "w") as file:
                        file.write(head)
                        file.writelines(rest)
        take_after(self._result, self._path, replaces=self._in_place)
        return len(self._data), os.path.getsize(self._result)

    def _pieces(self) -> Iterator[tuple[str, bytes, Iterable[bytes | memoryview]]]:
        """Each member's name, its first bytes and the rest. Only what reading raises is damage, not a full disk."""

        def rest_of(stream: IO[bytes]) -> Iterator[bytes]:
            with reading(self._path), packages.reporting_damage(self._path):
                yield from iter(lambda: stream.read(1 << 20), b"")

        with reading(self._path), packages.reporting_damage(self._path):
            for name, stream, _ in packages.zip_members(self._data, Allowance.for_package(len(self._data))):
                yield name, stream.read(_HEAD_SIZE), rest_of(stream)
