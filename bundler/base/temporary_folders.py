"""Makes temporary folders that a later run clears away if their owner is killed.

The owner holds a lock on the folder, and so do the programs that it starts. One that can be locked is abandoned.
"""

import errno
import fcntl
import os
from collections.abc import Iterable
from contextlib import suppress

_LEAST_ROOM = 256 << 20
_tried_paths: set[str] = set()
_held_locks: set[int] = set()


class TemporaryFolder:
    def __init__(self, candidates: Iterable[str], mode: int = 0o777) -> None:
        """Make the first of these paths that is free or abandoned."""
        for self.path in candidates:
            _tried_paths.add(self.path)
            remove_if_abandoned(self.path)
            with suppress(FileExistsError):
                os.mkdir(self.path, mode)
                with suppress(BlockingIOError, FileNotFoundError):  # another run took it for abandoned just now
                    self._lock = _locked(self.path, is_new=True)
                    return

    def remove(self) -> None:
        remove_tree(self.path)
        _unlock(self._lock)


def abandon_and_remove_all() -> None:
    """For a process about to die of a signal, which may have come just before a `try`, or within a `finally`."""
    for lock in list(_held_locks):
        _unlock(lock)
    for path in list(_tried_paths):
        remove_if_abandoned(path)


def remove_if_abandoned(folder: str) -> None:
    with suppress(OSError):
        lock = _locked(folder, is_new=False)
        if os.fstat(lock).st_uid == os.geteuid():
            remove_tree(folder)
        _unlock(lock)


def _locked(folder: str, is_new: bool) -> int:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    _held_locks.add(descriptor)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:  # on a file system without locks, no folder counts as abandoned
            if isinstance(error, BlockingIOError) or not is_new:
                raise
        if not os.path.samestat(os.fstat(descriptor), os.lstat(folder)):
            raise FileNotFoundError(folder)
    except OSError:
        _unlock(descriptor)
        raise
    os.set_inheritable(descriptor, True)
    return descriptor


def _unlock(descriptor: int) -> None:
    _held_locks.discard(descriptor)
    os.close(descriptor)


def remove_tree(folder: str) -> None:
    """Remove a folder of our own. `shutil.rmtree` would empty what is mounted inside, and takes 10 ms to import."""
    try:
        os.rmdir(folder)
    except OSError as error:
        if error.errno == errno.ENOTEMPTY:  # a mount point is EBUSY instead
            empty_folder(folder)
            with suppress(OSError):
                os.rmdir(folder)


def empty_folder(folder: str) -> None:
    try:
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):  # the copy of a read-only folder
            os.chmod(folder, 0o700)
        entries = list(os.scandir(folder))
    except OSError:
        return
    for entry in entries:
        with suppress(OSError):
            if entry.is_dir(follow_symlinks=False):
                remove_tree(entry.path)
            else:
                os.unlink(entry.path)


def has_room(folder: str) -> bool:
    """Whether large scratch files fit. A file system that states no size is taken to have room."""
    disk = os.statvfs(folder)
    return not disk.f_blocks or disk.f_bavail * disk.f_frsize >= _LEAST_ROOM
