"""Writes a file so that it appears whole or not at all."""

import itertools
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from .binary import Chunks, pieces_of
from .errors import Error, printable
from .temporary_folders import TemporaryFolder, remove_if_abandoned

_DESCRIPTOR = re.compile(r"/dev/std(in|out|err)|/(dev|proc/[^/]+)/fd/\d+")


def write_chunks(path: str, chunks: Chunks) -> None:
    """Write a scratch file. For a file that others may see, use `write_atomically`."""
    with reporting(path), open(path, "wb") as file:
        file.writelines(chunks)


@contextmanager
def staged(path: str) -> Iterator[str]:
    """Yield a path to write to, in a hidden folder. If the block ends well, that folder's files move beside `path`.

    The file has its final name from the start, because linkers record the name in what they write.
    """
    if not path or path.endswith("/") or os.path.isdir(path):
        raise Error(f"'{printable(path)}' is {'a folder' if path else 'empty'}; name a file to write")
    parent, name = os.path.split(path)
    if not (_DESCRIPTOR.fullmatch(path) or (os.path.exists(path) and not os.path.isfile(path))):
        with staged_files(parent, last=name) as folder:
            yield os.path.join(folder, name)
        return
    import tempfile

    # Such as /dev/null, which must be written to and never replaced.
    with tempfile.TemporaryDirectory(prefix="hipcc-py-") as folder:
        yield (written := os.path.join(folder, name))
        if os.path.exists(written):
            with reporting(path), open(written, "rb") as reader, open(path, "ab") as writer:
                writer.writelines(reader)


@contextmanager
def staged_files(parent: str, last: str = "") -> Iterator[str]:
    """Yield a hidden folder in `parent`. If the block ends well, its files move up, the one named `last` last."""
    shown = os.path.join(parent, last) if last else parent
    with reporting(shown):
        temporary = TemporaryFolder(hidden_folders(parent, last))
    try:
        yield (folder := temporary.path)
        with reporting(shown):
            for name in sorted(os.listdir(folder), key=lambda each: each == last):
                os.replace(os.path.join(folder, name), os.path.join(parent, name))
    except Error as error:
        hidden = f"{os.path.basename(folder)}/"
        error.args = tuple(report.replace(hidden, "") if isinstance(report, str) else report for report in error.args)
        raise
    finally:
        others = (each for each in hidden_folders(parent, last) if each != folder)
        for other in itertools.takewhile(os.path.lexists, others):
            remove_if_abandoned(other)
        temporary.remove()


@contextmanager
def new_folder(path: str) -> Iterator[None]:
    """Make a folder if there is none, and take it away again if the work fails and has left it empty."""
    if not path:
        raise Error("the folder's name is empty; name one, or write . for this one")
    missing, parent = [], os.path.abspath(path)
    while not os.path.lexists(parent):
        missing.append(parent)
        parent = os.path.dirname(parent)
    try:
        with reporting(path):
            os.makedirs(path, exist_ok=True)
        yield
    except BaseException:
        for folder in missing:
            with suppress(OSError):
                os.rmdir(folder)
        raise


def refuse_overwriting(outputs: Iterable[str | None], inputs: Iterable[str]) -> None:
    """Raise if an output is one of the inputs, under whatever name."""
    existing = {_identity(path): path for path in outputs if path and os.path.isfile(path)}
    if not existing:
        return
    for path in filter(os.path.isfile, inputs):
        if output := existing.get(_identity(path)):
            raise Error(f"the output {printable(output)} is also an input; give it another name")


def _identity(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_dev, status.st_ino


def write_atomically(path: str, chunks: Chunks) -> None:
    with staged(path) as temporary, reporting(path), open(temporary, "wb") as file:
        file.writelines(chunks)


def pour_chunks(file: BinaryIO, chunks: Chunks) -> None:
    """Write to an open file, without keeping much of any mapped file resident."""
    file.writelines(pieces_of(chunks))


@contextmanager
def reporting(path: str) -> Iterator[None]:
    """Turn a failure to write into an error that names `path`."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        cure = "check that its folder exists, is writable and has room"
        raise Error(f"{printable(path)}: cannot write it: {error.strerror}; {cure}") from None


def hidden_folders(parent: str, name: str) -> Iterator[str]:
    """The same names every time: some linkers record the whole path, and a killed run's folder must be found again."""
    stem = re.sub(r"[^\w.+-]", "_", name[:50])  # to LLVM's tools, a % there is a pattern
    checksum = zlib.crc32(os.fsencode(name))
    return (os.path.join(parent, f".{stem}.{checksum:08x}{number}.tmp") for number in itertools.count())
