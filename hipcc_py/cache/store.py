"""Keeps entries in the cache folder, which many processes share.

Entries appear by renaming and carry a checksum. No method raises: a damaged, full or unwritable cache just misses.
The folder may hold the user's files too. `own_files.py` says how an entry must be named, and nothing else is touched.
"""

import fcntl
import mmap
import os
import re
import stat
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from hipcc_py.console import environment
from hipcc_py.console.process_status import is_running

from .own_files import checksum, own_files
from .own_version import own_version

FORMAT = "v1"  # of the folders. Each entry's name starts with the version that wrote it, and no other reads it.
DEFAULT_LIMIT = 5 << 30
LARGEST_ENTRY = 1 << 30

_LEDGER, _LEDGER_ROWS, _LEDGER_SIZE = "hipcc-py.ledger", 5000, 100_000
_PATIENCE_SECONDS = 120
_BLOCK = 4096  # what the smallest file takes up


class Usage(NamedTuple):
    last_used: float
    size: int
    kind: str
    path: str


def open_store() -> "Store | None":
    """The cache that the environment names; None if it is off."""
    folder = environment.text("HIPCC_PY_CACHE")
    if folder is None:
        home = environment.text("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        folder = os.path.join(home, "hipcc-py") if os.path.isabs(home) else "off"
    return None if folder.lower() == "off" else Store(os.path.abspath(folder), _limit())


def _limit() -> int:
    if (text := environment.text("HIPCC_PY_CACHE_SIZE")) is None:
        return DEFAULT_LIMIT
    if not (match := re.fullmatch(r" *(\d{1,15}(?:\.\d+)?) *(?:([KMGT])I?)?B? *", text.upper())):
        raise environment.wrong("HIPCC_PY_CACHE_SIZE", "is not a size, such as 500M or 5G")
    return int(float(match[1]) * (1 << 10 * " KMGT".index(match[2] or " ")))


class Store:
    def __init__(self, folder: str, limit: int) -> None:
        self.folder, self.limit = folder, limit
        self._root = os.path.join(folder, FORMAT)

    def path(self, kind: str, name: str) -> str:
        return os.path.join(self.folder_of(kind), f"{own_version()}-{name}")

    def folder_of(self, kind: str) -> str:
        return os.path.join(self._root, kind)

    def make_folder_of(self, kind: str) -> str:
        if not os.path.isdir(folder := self.folder_of(kind)):
            os.makedirs(folder, exist_ok=True)
            self._share(self._root, 0o077)
            self._share(folder, 0o077)
        return folder

    def open_log(self, name: str, mode: str) -> IO[bytes]:
        """A small file beside the entries, to which all processes append."""
        file = open(self.folder_of(name), f"{mode}b", opener=_open_plain_file)  # noqa: SIM115
        self._share(file.fileno(), 0o066)
        return file

    def get(self, kind: str, key: str) -> bytes | None:
        stored = self.read_file(kind, key)
        return stored[4:] if stored and stored[:4] == checksum(key, memoryview(stored)[4:]) else None

    def put(self, kind: str, key: str, data: bytes | memoryview) -> bool:
        return self.write_file(kind, key, checksum(key, data) + data)

    def read_file(self, kind: str, name: str) -> bytes | None:
        """A file as it is, for those that other programs read too. The caller judges whether it is sound."""
        with suppress(OSError, MemoryError), open(self.path(kind, name), "rb", opener=_open_plain_file) as file:
            with suppress(OSError):
                os.utime(file.fileno())
            return file.read()
        return None

    def checksum_of_file(self, kind: str, name: str, start: int) -> int | None:
        """The CRC-32 of a large file, which is mapped and not copied."""
        with suppress(OSError, ValueError), open(self.path(kind, name), "rb", opener=_open_plain_file) as file:
            with suppress(OSError):
                os.utime(file.fileno())
            with mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE | mmap.MAP_POPULATE, mmap.PROT_READ) as contents:
                return zlib.crc32(contents, start)
        return None

    def write_file(self, kind: str, name: str, data: bytes) -> bool:
        temporary = self.path(kind, f"{name}.{os.urandom(6).hex()}.tmp")
        if len(data) > min(self.limit, LARGEST_ENTRY) or _is_foreign(self.path(kind, name)):
            return False
        try:
            self.make_folder_of(kind)
            with open(temporary, "xb") as file:
                self._share(file.fileno(), 0o066)
                file.write(data)
            os.replace(temporary, self.path(kind, name))
        except OSError:
            return False
        finally:
            with suppress(OSError):
                os.unlink(temporary)
        self._account_for(len(data))
        return True

    def remove(self, kind: str, name: str) -> None:
        if not _is_foreign(path := self.path(kind, name)):
            with suppress(OSError):
                os.unlink(path)

    @contextmanager
    def claim(self, key: str) -> Iterator[bool]:
        """Whether this process is to make an entry."""
        descriptor, is_ours = None, True
        try:
            self.make_folder_of("locks")
            descriptor = _open_plain_file(self.path("locks", key), os.O_RDWR | os.O_CREAT)
            self._share(descriptor, 0o066)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.write(descriptor, os.fsencode(f"{os.uname().nodename} {os.getpid()} "))
        except OSError as error:
            is_ours = not isinstance(error, BlockingIOError)  # where locks do not work, the work is only doubled
        try:
            yield is_ours
        finally:
            if is_ours:
                self.remove("locks", key)
            if descriptor is not None:
                os.close(descriptor)

    def is_claimed(self, key: str) -> bool:
        """Whether a process of this machine is at work on an entry. One that is suspended or gone is not."""
        with suppress(OSError, ValueError), open(self.path("locks", key), opener=_open_plain_file) as file:
            machine, process = file.read(200).split()[:2]
            return machine == os.uname().nodename and is_running(int(process))
        return False

    def wait_for_claim(self, key: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.is_claimed(key) and time.monotonic() < deadline:
            time.sleep(0.05)

    def usage(self) -> list[Usage]:
        """Every file that hipcc-py wrote, the longest unused first."""
        files = []
        for kind, path in own_files(self._root):
            with suppress(OSError):
                status = os.lstat(path)
                files.append(Usage(status.st_mtime, max(status.st_size, _BLOCK), kind, path))
        return sorted(files)

    def trim(self, size: int) -> None:
        """Remove the longest unused files until the rest fit in `size`."""
        files = self.usage()
        total = sum(file.size for file in files)
        for file in files:
            if total <= size:
                break
            # A launched job's files are not ours to take, unless they are left over from a crash.
            if file.kind != "work" or time.time() - file.last_used > 86400:
                with suppress(OSError):
                    os.unlink(file.path)
                    total -= file.size
        with suppress(OSError), self.open_log(_LEDGER, "w") as ledger:
            ledger.write(b"%d\n" % total)

    def _share(self, file: int | str, rights: int) -> None:
        """Whoever may write to the cache's folder may write to all in it, whatever the umask of each user."""
        with suppress(OSError):
            mode = os.stat(self.folder).st_mode
            writers = (0o070 if mode & stat.S_IWGRP else 0) | (0o007 if mode & stat.S_IWOTH else 0)
            if writers and not mode & stat.S_ISVTX:  # in a folder like /tmp, users do not trust each other
                os.chmod(file, stat.S_IMODE(os.stat(file).st_mode) | (writers & rights))

    def _account_for(self, size: int) -> None:
        """Keep a running total, so that the folder is seldom walked."""
        sizes = []
        with suppress(OSError), self.open_log(_LEDGER, "a+") as ledger:
            ledger.write(b"%d\n" % max(size, _BLOCK))
            ledger.seek(0)
            sizes = ledger.read(_LEDGER_SIZE).split()
        is_sound = 1 < len(sizes) < _LEDGER_ROWS and all(each.isdigit() and len(each) < 19 for each in sizes)
        if not is_sound or sum(map(int, sizes)) > self.limit:
            self.trim(self.limit * 9 // 10)


def _is_foreign(path: str) -> bool:
    """Whether something that we never write, such as a link or a pipe, has this name."""
    try:
        return not stat.S_ISREG(os.lstat(path).st_mode)
    except OSError:
        return False


def _open_plain_file(path: str, flags: int) -> int:
    """A link would lead to another's file, a pipe may never answer, and a huge file would fill the memory."""
    with suppress(FileNotFoundError):
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST_ENTRY:
            raise OSError(f"{path} is no entry")
    return os.open(path, flags | os.O_NOFOLLOW, 0o666)
