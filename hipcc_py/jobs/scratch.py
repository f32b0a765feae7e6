"""The folders of one run's temporary files."""

import itertools
import os

from hipcc_py import environment
from hipcc_py.bundler.errors import Error, printable
from hipcc_py.bundler.output import remove_tree


class Scratch:
    def __init__(self) -> None:
        parent = environment.text("TMPDIR") or "/tmp"
        self._numbers = itertools.count()
        self._folders: list[str] = []
        self.folder = self.add_folder_in(parent)

    def add_folder_in(self, parent: str) -> str:
        self._folders.append(folder := os.path.abspath(os.path.join(parent, f"hipcc-py-{os.urandom(6).hex()}")))
        try:
            os.mkdir(folder, 0o700)
        except OSError as error:
            cure = "set TMPDIR to a folder that is writable and has room"
            raise Error(f"cannot make temporary files in {printable(parent)}: {error.strerror}; {cure}") from None
        return folder

    def path(self, name: str) -> str:
        """A path that no other caller gets, whose last part is `name`."""
        folder = os.path.join(self.folder, str(next(self._numbers)))
        os.mkdir(folder)
        return os.path.join(folder, name)

    def remove(self) -> None:
        for folder in self._folders:
            remove_tree(folder)
