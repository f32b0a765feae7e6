"""The folder of one run's temporary files."""

import itertools
import os

from hipcc_py import environment
from hipcc_py.bundler.errors import Error, printable
from hipcc_py.bundler.output import remove_tree


class Scratch:
    def __init__(self) -> None:
        parent = environment.text("TMPDIR") or "/tmp"
        self.folder = os.path.abspath(os.path.join(parent, f"hipcc-py-{os.urandom(6).hex()}"))
        self._numbers = itertools.count()
        try:
            os.mkdir(self.folder, 0o700)
        except OSError as error:
            cure = "set TMPDIR to a folder that is writable and has room"
            raise Error(f"cannot make temporary files in {printable(parent)}: {error.strerror}; {cure}") from None

    def path(self, name: str) -> str:
        """A path that no other caller gets, whose last part is `name`."""
        folder = os.path.join(self.folder, str(next(self._numbers)))
        os.mkdir(folder)
        return os.path.join(folder, name)

    def remove(self) -> None:
        remove_tree(self.folder)
