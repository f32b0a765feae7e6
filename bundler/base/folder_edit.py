"""Replaces and removes some files of a folder: each in one step, and all of them or none."""

import itertools
import os
import shutil
import stat
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from .errors import Error, printable
from .output import hidden_folders, reporting
from .temporary_folders import TemporaryFolder

_NAME = "hipcc-py-edit"
_HIDDEN_PREFIX = os.path.basename(next(hidden_folders("", _NAME))).removesuffix("0.tmp")


def is_scratch_of_edit(name: str) -> bool:
    return name.startswith(_HIDDEN_PREFIX) and name.endswith(".tmp")


class FolderEdit:
    """The files must be on one mount. `cleanup` removes the scratch files, and gives folders their modes back."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._scratch: str | None = None

    def scratch_for(self, path: str) -> str:
        """A free path that can be renamed to `path`. Any thread may ask."""
        parent = os.path.dirname(path)
        with self._lock, reporting(path):
            self._make_writable(parent)
            if self._scratch is None:  # here, as we may have no right to write anywhere else
                folder = TemporaryFolder(hidden_folders(parent, _NAME), 0o700)
                self._cleanup.callback(folder.remove)
                self._scratch = folder.path
            return os.path.join(self._scratch, str(next(self._numbers)))

    def commit(self, changes: Iterable[tuple[str, str | None]]) -> None:
        """Give each path its new file or, with None, remove it. A failure or a signal puts the old files back."""
        steps = [(path, new, self.scratch_for(path)) for path, new in changes]
        for path, new, backup in steps:
            if new:
                with reporting(path):
                    _keep_aside(path, backup)
        try:
            for path, new, backup in steps:
                if new:
                    os.replace(new, path)
                else:
                    os.rename(path, backup)
        except BaseException as error:
            stuck = [each for each, new, backup in reversed(steps) if not _put_back(each, new, backup)]
            if not isinstance(error, OSError):
                raise
            state = f"These stay changed: {printable(', '.join(stuck))}" if stuck else "Nothing was changed"
            cure = "Check its rights and its folder's, or write a copy with -o."
            raise Error(f"{printable(path)}: cannot change it: {error.strerror}. {state}. {cure}") from None

    def _make_writable(self, folder: str) -> None:
        """Installed trees are often read-only, even to their owner."""
        status = os.stat(folder)
        mode = stat.S_IMODE(status.st_mode)
        would_lose_bit = mode & stat.S_ISGID and status.st_gid not in (os.getegid(), *os.getgroups())
        if status.st_uid == os.geteuid() and not os.access(folder, os.W_OK) and not would_lose_bit:
            os.chmod(folder, mode | stat.S_IWUSR)
            self._cleanup.callback(os.chmod, folder, mode)


def _keep_aside(path: str, backup: str) -> None:
    try:
        os.link(path, backup)
    except OSError:  # a file system without hard links
        shutil.copy2(path, backup)


def _put_back(path: str, new: str | None, backup: str) -> bool:
    """The files say whether the step was taken: a signal could come between it and any note of ours."""
    was_taken = not os.path.lexists(new) if new else os.path.lexists(backup)
    if not was_taken:
        return True
    with suppress(OSError):
        os.replace(backup, path)
        return True
    return False
