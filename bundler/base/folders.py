"""Lists what is in a folder."""

import os
from collections.abc import Callable, Iterator


def listing(folder: str) -> list[str]:
    """Empty if the folder cannot be read."""
    try:
        return os.listdir(folder)
    except OSError:
        return []


def entries_under(
    top: str, enters: Callable[[os.DirEntry[str]], bool], on_error: Callable[[OSError], None] | None = None
) -> Iterator[os.DirEntry[str]]:
    """In name order, and all of a folder's before any of its subfolders'. Unlike `os.walk`, it takes any depth."""
    folders = [top]
    while folders:
        try:
            entries = sorted(os.scandir(folders.pop()), key=lambda entry: entry.name)
        except OSError as error:
            if on_error is None:
                raise
            on_error(error)
            continue
        yield from entries
        folders += (entry.path for entry in reversed(entries) if enters(entry))
