"""Makes the folders of one run's temporary files."""

import itertools
import os
import zlib
from contextlib import suppress
from functools import cached_property

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.folders import listing
from hipcc_py.bundler.base.temporary_folders import TemporaryFolder, has_room, remove_if_abandoned
from hipcc_py.cache.own_files import is_scratch_folder
from hipcc_py.console import environment

_OTHER_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")


class Scratch:
    def __init__(self) -> None:
        parent = environment.text("TMPDIR") or "/tmp"
        self._numbers = itertools.count()
        self._folders: list[TemporaryFolder] = []
        self.folder = self.add_folder_in(parent)

    def add_folder_in(self, parent: str) -> str:
        # On a shared disk, one machine may not see another's locks.
        stem, parent = f"hipcc-py-{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-", os.path.abspath(parent)
        for name in listing(parent):
            if name.startswith(stem) and is_scratch_folder(name):
                remove_if_abandoned(os.path.join(parent, name))
        try:
            paths = (os.path.join(parent, stem + os.urandom(6).hex()) for _ in itertools.count())
            self._folders.append(TemporaryFolder(paths, 0o700))
        except OSError as error:
            cure = "set TMPDIR to a folder that is writable and has room"
            raise Error(f"cannot make temporary files in {printable(parent)}: {error.strerror}; {cure}") from None
        return self._folders[-1].path

    def path(self, name: str, parent: str = "") -> str:
        """A path that no other caller gets, whose last part is `name`."""
        folder = os.path.join(parent or self.folder, str(next(self._numbers)))
        os.mkdir(folder)
        return os.path.join(folder, name)

    def roomy_path(self, name: str) -> str:
        """For the files of a shortcut, which must not fill a small TMPDIR that a plain compile would fit in."""
        return self.path(name, self._roomy_folder)

    @cached_property
    def _roomy_folder(self) -> str:
        if has_room(self.folder):
            return self.folder
        for parent in _OTHER_TEMPORARY_FOLDERS:
            with suppress(OSError, Error):
                if has_room(parent):
                    return self.add_folder_in(parent)
        return self.folder

    def remove(self) -> None:
        for folder in self._folders:
            folder.remove()
