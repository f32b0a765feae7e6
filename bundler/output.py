"""Writing a file so that it appears whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from .binary import Chunks, release_pages
from .errors import Error, printable

_STEP = 16 << 20


def write_chunks(path: str, chunks: Chunks) -> None:
    """Write a scratch file. For a file that others may see, use `write_atomically`."""
    with reporting(path), open(path, "wb") as file:
        file.writelines(chunks)


@contextmanager
def staged(path: str) -> Iterator[str]:
    """Yield a path to write to, in a hidden folder. If the block ends well, that folder's files move beside `path`.

    The file has its final name from the start, because linkers record the name in what they write.
    """
    parent, name = os.path.split(path)
    is_descriptor = path.startswith(("/dev/std", "/dev/fd/", "/proc/"))
    special = is_descriptor or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path))
    if special:  # such as /dev/null, which must be written to and never replaced
        import tempfile

        parent = tempfile.gettempdir()
    with reporting(path):
        folder = _make_hidden_folder(os.path.join(parent, f".{name[:50]}"))
    try:
        yield os.path.join(folder, name)
        with reporting(path):
            for written in sorted(os.listdir(folder), key=lambda each: each == name):
                if not special:
                    os.replace(os.path.join(folder, written), os.path.join(parent, written))
                elif written == name:
                    _pour(os.path.join(folder, name), path)
    finally:
        remove_tree(folder)


def write_atomically(path: str, chunks: Chunks) -> None:
    with staged(path) as temporary, reporting(path), open(temporary, "wb") as file:
        file.writelines(chunks)


def pour_chunks(file: BinaryIO, chunks: Chunks) -> None:
    """Write to an open file, without keeping much of any mapped file resident."""
    for chunk in (memoryview(each) for each in chunks):
        for start in range(0, len(chunk), _STEP):
            file.write(chunk[start : start + _STEP])
            if len(chunk) > _STEP >> 8:  # a few pages are not worth the call
                release_pages(chunk)


def remove_tree(folder: str) -> None:
    """`shutil.rmtree` for a folder of our own, without the 10 ms that importing shutil takes."""
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            (remove_tree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)
        os.rmdir(folder)


@contextmanager
def reporting(path: str) -> Iterator[None]:
    """Turn a failure to write into an error that names `path`."""
    try:
        yield
    except OSError as error:
        cure = "check that its folder exists, is writable and has room"
        raise Error(f"{printable(path)}: cannot write it: {error.strerror}; {cure}") from None


def _make_hidden_folder(stem: str) -> str:
    folder = f"{stem}.tmp"  # the same every time, as some linkers record the whole path
    try:
        os.mkdir(folder)
    except FileExistsError:
        folder = f"{stem}.{os.urandom(6).hex()}.tmp"
        os.mkdir(folder)
    return folder


def _pour(source: str, device: str) -> None:
    import shutil

    with open(source, "rb") as reader, open(device, "wb") as writer:
        shutil.copyfileobj(reader, writer)
