"""Knows files by their contents, so that a key is the same on any machine."""

import os
import stat
import threading
import time
from collections.abc import Iterable
from contextlib import suppress

from hipcc_py.bundler.base.binary import hash_of, map_file
from hipcc_py.bundler.base.errors import Error
from hipcc_py.linker.interface.cache_keys import digest, key_of

from .store import Store

_KIND = "tools"
_LIBRARIES_OF_LLVM = ("libLLVM", "libclang-cpp", "liblld")
_TICK_NS, _COARSE_TICK_NS = 20_000_000, 2_000_000_000  # by which a file's dates may lag behind the clock


class Digests:
    """Those of one call, each taken once. Thread-safe."""

    def __init__(self, store: Store | None) -> None:
        self._store, self._started = store, time.time_ns()
        self._files: dict[str, tuple[str | None, bytes]] = {}
        self._tools: dict[str, str] = {}
        self._lock = threading.Lock()

    def of(self, path: str) -> str | None:
        """That of a header or another small file; None if it cannot be read."""
        return self._read(path)[0]

    def text_of(self, path: str) -> bytes:
        """What its digest was taken of."""
        return self._read(path)[1]

    def still_hold(self, paths: Iterable[str]) -> bool:
        return all(self.of(path) == _digest_and_text(path)[0] for path in paths)

    def are_settled(self, paths: Iterable[str]) -> bool:
        """Whether these files have been as they are since before this call. Their change times cannot be put back."""
        try:
            return all(self._is_settled(status) for path in paths for status in _statuses(path))
        except OSError:
            return False

    def of_tool(self, program: str) -> str:
        """That of one of LLVM's programs, with the shared libraries that hold most of it."""
        with self._lock:
            if program not in self._tools:
                self._tools[program] = key_of(sorted(map(self._of_large_file, _files_of_tool(program))))
            return self._tools[program]

    def _read(self, path: str) -> tuple[str | None, bytes]:
        if path not in self._files:
            self._files[path] = _digest_and_text(path)
        return self._files[path]

    def _of_large_file(self, path: str) -> str:
        """It is remembered by the file's stamp, as reading LLVM takes longer than most compiles that hit."""
        try:
            status = os.stat(path)
            key = key_of(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            return self._remembered(key, path, self._store) if self._store else _digest_in_pieces(path)
        except (OSError, Error):
            return ""

    def _remembered(self, key: str, path: str, store: Store) -> str:
        """`make -j64` starts all its calls at once, and one of them reads the file for all."""
        if known := store.get(_KIND, key):
            return known.decode()
        with store.claim(key) as is_ours:
            if not is_ours:
                store.wait_for_claim(key)
            if known := store.get(_KIND, key):
                return known.decode()
            found = _digest_in_pieces(path)
            if self.are_settled([path]):
                store.put(_KIND, key, found.encode())
            return found

    def _is_settled(self, status: os.stat_result) -> bool:
        has_whole_seconds = status.st_ctime_ns % 1_000_000_000 == 0
        return status.st_ctime_ns < self._started - (_COARSE_TICK_NS if has_whole_seconds else _TICK_NS)


def _statuses(path: str) -> list[os.stat_result]:
    status = os.lstat(path)
    return [status, os.stat(path)] if stat.S_ISLNK(status.st_mode) else [status]


def _digest_and_text(path: str) -> tuple[str | None, bytes]:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except OSError:
        return None, b""
    try:
        status = os.fstat(descriptor)
        text = os.read(descriptor, status.st_size + 1) if stat.S_ISREG(status.st_mode) else None
    finally:
        os.close(descriptor)
    if text is None or len(text) != status.st_size:
        return None, b""
    return digest(text), text


def _digest_in_pieces(path: str) -> str:
    """Loading OpenSSL pays only here: processors have instructions for SHA-256."""
    return hash_of([map_file(path)], "sha256").hex()


def _files_of_tool(program: str) -> set[str]:
    real = os.path.realpath(program)
    folders = [os.path.join(os.path.dirname(os.path.dirname(real)), name) for name in ("lib", "lib64")]
    files = {real}
    for folder in (*folders, *filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))):
        with suppress(OSError):
            names = (each for each in os.listdir(folder) if each.startswith(_LIBRARIES_OF_LLVM) and ".so" in each)
            files.update(os.path.realpath(os.path.join(folder, name)) for name in names)
    return files
