"""Tells one hipcc-py from another, so that nothing that a faulty one stored is used again."""

import os
from collections.abc import Iterator
from functools import cache

from hipcc_py.linker.interface.cache_keys import key_of

VERSION = "0.2.0"
PACKAGE = os.path.dirname(os.path.dirname(__file__))


@cache
def own_version() -> str:
    """The version number with a key of the code, which changes more often."""
    return f"{VERSION}-{key_of(sorted(_modules(PACKAGE)))[:10]}"


def _modules(folder: str) -> Iterator[tuple[str, int, int]]:
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            yield entry.name, entry.stat().st_size, entry.stat().st_mtime_ns
        elif entry.name not in ("__pycache__", "data") and entry.is_dir():
            yield from _modules(entry.path)
