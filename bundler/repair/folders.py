"""Reads a folder for `repair`, and writes the result: into a copy, or into the folder itself."""

import os
import re
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.base.file_attributes import take_after
from hipcc_py.bundler.base.folder_edit import FolderEdit, is_scratch_of_edit
from hipcc_py.bundler.base.folders import entries_under
from hipcc_py.bundler.base.output import staged_files
from hipcc_py.bundler.base.temporary_folders import remove_if_abandoned

from . import tensile
from .manifests import is_manifest
from .options import Progress, RepairError
from .pruning import NumberedFiles, Pruning, matters


def open_folder(path: str, output: str | None, stack: ExitStack) -> "Folder":
    """The result is kept once `write` has been called and `stack` has ended well."""
    if output is None:
        return _DryRun(path, stack)
    if os.path.exists(output) and os.path.samefile(output, path):
        return _InPlace(path, stack)
    return _Copy(path, output, stack)


class Folder:
    """Files go by their names within it."""

    def __init__(self, path: str, enters_mounts: bool) -> None:
        self.warnings: list[str] = []
        self._path = os.path.realpath(path)
        self._entries = dict(self._walk(enters_mounts))

    def sources(self) -> dict[str, str]:
        files = {name: self._at(name) for name, status in self._entries.items() if stat.S_ISREG(status.st_mode)}
        return {name: path for name, path in files.items() if matters(name, map_file(path))}

    def scratch_for(self, name: str) -> str:
        """Where to write the new version of a file."""
        raise NotImplementedError

    def write(self, pruning: Pruning, progress: Progress) -> tuple[int, int]:
        """Gives the old size and the new."""
        dropped = pruning.dropped | pruning.dropped_links
        old_sizes, new_sizes = {}, {}
        for name, status in self._entries.items():
            if stat.S_ISDIR(status.st_mode):
                continue
            old_sizes[_inode(status)] = status.st_size
            if name not in dropped:
                new = pruning.rewritten.get(name)
                new_sizes[_inode(status)] = os.path.getsize(new) if new else status.st_size
        self._apply(pruning.rewritten, dropped, progress)
        return sum(old_sizes.values()), sum(new_sizes.values())

    def _apply(self, rewritten: dict[str, str], dropped: set[str], progress: Progress) -> None:
        raise NotImplementedError

    def _at(self, name: str) -> str:
        return os.path.join(self._path, name)

    def _walk(self, enters_mounts: bool) -> Iterator[tuple[str, os.stat_result]]:
        """A folder comes before what is in it."""
        mounts, device = _mount_points(), os.stat(self._path).st_dev
        entered: set[str] = set()
        for entry in entries_under(self._path, lambda entry: entry.path in entered):
            status = entry.stat(follow_symlinks=False)
            is_folder = stat.S_ISDIR(status.st_mode)
            if is_folder and is_scratch_of_edit(entry.name):
                self._pass_over_scratch(entry.path)
            elif not enters_mounts and (entry.path in mounts or (is_folder and status.st_dev != device)):
                self.warnings.append(f"{printable(entry.path)} is a mount, and is left as it is")
            else:
                yield os.path.relpath(entry.path, self._path), status
                if is_folder:
                    entered.add(entry.path)

    def _pass_over_scratch(self, path: str) -> None:
        """It belongs to another run, which may have been killed."""

    def links_to(self, names: set[str]) -> set[str]:
        links = (name for name, status in self._entries.items() if stat.S_ISLNK(status.st_mode))
        return {link for link in links if os.path.relpath(os.path.realpath(self._at(link)), self._path) in names}


class _DryRun(Folder):
    def __init__(self, path: str, stack: ExitStack) -> None:
        super().__init__(path, enters_mounts=False)
        self._scratch = NumberedFiles(stack.enter_context(tempfile.TemporaryDirectory(prefix="hipcc-py-")))

    def scratch_for(self, name: str) -> str:
        return self._scratch.new_path()

    def _apply(self, rewritten: dict[str, str], dropped: set[str], progress: Progress) -> None:
        pass


class _InPlace(Folder):
    def __init__(self, path: str, stack: ExitStack) -> None:
        super().__init__(path, enters_mounts=False)
        self._edit = FolderEdit(stack)

    def scratch_for(self, name: str) -> str:
        return self._edit.scratch_for(self._at(name))

    def _pass_over_scratch(self, path: str) -> None:
        remove_if_abandoned(path)

    def _apply(self, rewritten: dict[str, str], dropped: set[str], progress: Progress) -> None:
        versions: dict[tuple[int, int], str] = {}  # by inode, so that hard links stay such
        for number, (name, new) in enumerate(rewritten.items()):
            progress("Writing", number, len(rewritten))
            first = versions.setdefault(_inode(self._entries[name]), new)
            if first == new:
                take_after(new, self._at(name), replaces=True)
            else:
                os.unlink(new)
                os.link(first, new)
        names = sorted([*rewritten, *dropped], key=self._turn)
        for name in names:
            if _version(os.lstat(self._at(name))) != _version(self._entries[name]):
                raise RepairError(f"{printable(self._at(name))} was changed during the repair. Repeat that.")
        self._edit.commit((self._at(name), rewritten.get(name)) for name in names)

    def _turn(self, name: str) -> tuple[bool, str]:
        """What follows from another file's change goes first. The next run can then finish one that was killed."""
        follows = is_manifest(name) or name.endswith(tensile.SUFFIXES) or stat.S_ISLNK(self._entries[name].st_mode)
        return not follows, name


class _Copy(Folder):
    def __init__(self, path: str, output: str, stack: ExitStack) -> None:
        super().__init__(path, enters_mounts=True)
        for name, status in self._entries.items():
            if stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                raise RepairError(f"{printable(self._at(name))}: it is no file, folder or link. Move it away.")
        real = os.path.realpath(output)
        if real.startswith(os.path.join(self._path, "")):
            raise RepairError(f"{printable(output)} is inside the folder to repair. Name one beside it.")
        if os.path.exists(real) and (not os.path.isdir(real) or os.listdir(real)):
            raise RepairError(f"{printable(output)} exists. Name a new folder, or remove it first.")
        staging = stack.enter_context(self._staged(real))
        self._result = os.path.join(staging, os.path.basename(real))
        self._scratch = NumberedFiles(stack.enter_context(tempfile.TemporaryDirectory(dir=staging)))

    @contextmanager
    def _staged(self, output: str) -> Iterator[str]:
        with staged_files(*os.path.split(output)) as staging:
            yield staging
        _finish_copy(output, self._path)  # only now, as a read-only folder cannot be moved

    def scratch_for(self, name: str) -> str:
        return self._scratch.new_path()

    def _apply(self, rewritten: dict[str, str], dropped: set[str], progress: Progress) -> None:
        os.mkdir(self._result)
        folders = []
        copies: dict[tuple[int, int], str] = {}  # by inode, so that hard links stay such
        for number, (name, status) in enumerate(self._entries.items()):
            progress("Writing", number, len(self._entries))
            old, new = self._at(name), os.path.join(self._result, name)
            if name in dropped:
                continue
            if stat.S_ISDIR(status.st_mode):
                os.mkdir(new)
                folders.append(name)
            elif (first := copies.setdefault(_inode(status), new)) != new:
                os.link(first, new, follow_symlinks=False)
            elif name in rewritten:
                os.rename(rewritten[name], new)
                take_after(new, old, replaces=False)
            else:
                shutil.copyfile(old, new, follow_symlinks=False)
                _finish_copy(new, old)
        for name in reversed(folders):  # last, as they may be read-only
            _finish_copy(os.path.join(self._result, name), self._at(name))


def _finish_copy(new: str, old: str) -> None:
    status = os.lstat(old)
    os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    if stat.S_ISLNK(status.st_mode):
        with suppress(OSError):  # only root may give it away
            os.lchown(new, status.st_uid, status.st_gid)
    else:
        take_after(new, old, replaces=False)


def _mount_points() -> set[str]:
    """A bind mount may have the same device number as its surroundings, so only the kernel's list shows it."""
    try:
        with open("/proc/self/mountinfo", "rb") as file:
            escaped = [line.split(b" ")[4] for line in file]
    except OSError:
        return set()
    return {os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), each)) for each in escaped}


def _inode(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns
