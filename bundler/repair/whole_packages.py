"""Repairs a whole folder or wheel. The result appears whole or not at all."""

import copy
import ctypes
import os
import shutil
import stat
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO, NamedTuple

from hipcc_py.bundler.base.binary import map_file, pieces_of
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.base.output import reporting, staged, staged_files
from hipcc_py.bundler.files import packages
from hipcc_py.bundler.files.device_code import StrPath
from hipcc_py.bundler.gpu.releases import parse_release
from hipcc_py.bundler.gpu.targets import TargetId

from .options import Progress, RepairError, RepairOptions, no_progress, parse_kept, require_served
from .pruning import Pruning, matters

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2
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
    package = _Folder(path) if os.path.isdir(path) else _Wheel(path)
    with ExitStack() as stack:
        if output is None:
            output = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(prefix="hipcc-py-")), "repaired")
        stack.enter_context(reporting(os.fspath(output)))
        result = package.stage(os.fspath(output), stack)
        with tempfile.TemporaryDirectory(dir=os.path.dirname(result)) as scratch:
            pruning = Pruning(path, options, scratch)
            pruning.run(package.sources(scratch), progress)
            require_served(path, keep, pruning.served)
            sizes = package.write(result, pruning, progress)
    lists = (pruning.rewritten, pruning.dropped, pruning.faults, pruning.warnings)
    return PackageRepair(*sizes, *(tuple(sorted(each)) for each in lists))


class _Folder:
    def __init__(self, path: str) -> None:
        self._path, self._in_place = os.path.realpath(path), False
        with reading(path):
            self._entries = dict(self._walk())

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        """A folder comes before what is in it."""
        pending = [""]
        while pending:
            for entry in os.scandir(os.path.join(self._path, parent := pending.pop())):
                name, status = os.path.join(parent, entry.name), entry.stat(follow_symlinks=False)
                if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    raise RepairError(f"{printable(entry.path)}: it is no file, folder or link. Move it away.")
                pending += [name] * stat.S_ISDIR(status.st_mode)
                yield name, status

    def stage(self, output: str, stack: ExitStack) -> str:
        real = os.path.realpath(output)
        self._in_place = real == self._path
        if not self._in_place and (real + "/").startswith(self._path + "/"):
            raise RepairError(f"{printable(output)} is inside the folder to repair. Name one beside it.")
        if not self._in_place and os.path.exists(real) and (not os.path.isdir(real) or os.listdir(real)):
            raise RepairError(f"{printable(output)} exists. Name a new folder, or remove it first.")
        parent, name = os.path.split(real)
        return os.path.join(stack.enter_context(staged_files(parent, last=name)), name)

    def sources(self, scratch: str) -> dict[str, str]:
        files = (name for name, status in self._entries.items() if stat.S_ISREG(status.st_mode))
        return {name: path for name in files if matters(name, map_file(path := os.path.join(self._path, name)))}

    def write(self, result: str, pruning: Pruning, progress: Progress) -> tuple[int, int]:
        os.mkdir(result)
        copies: dict[tuple[int, int], str] = {}  # by inode, so that hard links stay such
        for number, (name, status) in enumerate(self._entries.items()):
            progress("Writing", number, len(self._entries))
            old, new = os.path.join(self._path, name), os.path.join(result, name)
            if os.path.relpath(os.path.realpath(old), self._path) in pruning.dropped:
                continue  # the file, or a link to it
            if stat.S_ISDIR(status.st_mode):
                os.mkdir(new)
            elif (first := copies.setdefault((status.st_dev, status.st_ino), new)) != new:
                os.link(first, new, follow_symlinks=False)
            elif name in pruning.rewritten:
                os.rename(pruning.rewritten[name], new)
                _take_after(new, old)
            else:
                shutil.copyfile(old, new, follow_symlinks=False)
                _take_after(new, old)
        for name in ["", *(name for name, status in self._entries.items() if stat.S_ISDIR(status.st_mode))][::-1]:
            _take_after(os.path.join(result, name), os.path.join(self._path, name))
        files = {
            (each.st_dev, each.st_ino): each.st_size
            for each in self._entries.values()
            if not stat.S_ISDIR(each.st_mode)
        }
        sizes = sum(files.values()), sum(os.lstat(each).st_size for each in copies.values())
        if self._in_place:
            _replace_folder(result, self._path)
        return sizes


def _take_after(new: str, old: str) -> None:
    status = os.lstat(old)
    if os.geteuid() == 0:
        os.lchown(new, status.st_uid, status.st_gid)
    shutil.copystat(old, new, follow_symlinks=False)
    if not stat.S_ISLNK(status.st_mode) and os.stat(new).st_uid != status.st_uid:
        os.chmod(new, stat.S_IMODE(status.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))  # they would lend our rights


def _replace_folder(new: str, old: str) -> None:
    """In one step, which two renames would not be."""
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(_AT_FDCWD, os.fsencode(new), _AT_FDCWD, os.fsencode(old), _RENAME_EXCHANGE):
        cause = os.strerror(ctypes.get_errno())
        raise RepairError(f"{printable(old)}: it cannot be replaced in one step ({cause}). Give -o instead.")
    for folder, _, _ in os.walk(new):
        os.chmod(folder, stat.S_IRWXU)
    shutil.rmtree(new)


class _Wheel:
    """Members are unpacked under numbers, so no name in it ever becomes a path."""

    def __init__(self, path: str) -> None:
        self._path, self._data = path, map_file(path)
        if not packages.is_zip(self._data) or path.endswith(".conda"):
            raise RepairError(f"{printable(path)}: only a wheel is repaired whole. Unpack it, and repair the folder.")

    def stage(self, output: str, stack: ExitStack) -> str:
        in_place = os.path.exists(output) and os.path.samefile(output, self._path)
        return stack.enter_context(staged(os.path.realpath(output) if in_place else output))

    def sources(self, scratch: str) -> dict[str, str]:
        found: dict[str, str] = {}
        for name, head, rest in self._pieces():
            if name in found:
                raise RepairError(f"{printable(self._path)}: it has {printable(name)} twice. Build it again.")
            if matters(name, memoryview(head)):
                found[name] = os.path.join(scratch, f"old-{len(found)}")
                with open(found[name], "wb") as file:
                    file.write(head)
                    file.writelines(rest)
        return found

    def write(self, result: str, pruning: Pruning, progress: Progress) -> tuple[int, int]:
        members = packages.open_zip(self._data).infolist()
        with zipfile.ZipFile(result, "w") as wheel:
            for number, (old, (name, head, rest)) in enumerate(zip(members, self._pieces(), strict=True)):
                progress("Writing", number, len(members))
                member, source = copy.copy(old), pruning.rewritten.get(name)
                if source:
                    member.file_size, head, rest = os.path.getsize(source), b"", pieces_of([map_file(source)])
                if name not in pruning.dropped:
                    with wheel.open(member, "w") as file:
                        file.write(head)
                        file.writelines(rest)
        shutil.copymode(self._path, result)
        return len(self._data), os.path.getsize(result)

    def _pieces(self) -> Iterator[tuple[str, bytes, Iterable[bytes | memoryview]]]:
        """Each member's name, its first bytes and the rest. Only what reading raises is damage, not a full disk."""

        def rest_of(stream: IO[bytes]) -> Iterator[bytes]:
            with reading(self._path), packages.reporting_damage(self._path):
                yield from iter(lambda: stream.read(1 << 20), b"")

        with reading(self._path), packages.reporting_damage(self._path):
            for name, stream, _ in packages.zip_members(self._data, Allowance.for_package(len(self._data))):
                yield name, stream.read(_HEAD_SIZE), rest_of(stream)
