"""Tells one hipcc-py from another, so that nothing that a faulty one stored is used again."""

import os
from collections.abc import Iterator
from functools import cache

from hipcc_py.bundler.base.folders import entries_under
from hipcc_py.linker.interface.cache_keys import digest

VERSION = "0.2.0"
PACKAGE = os.path.dirname(os.path.dirname(__file__))


@cache
def own_version() -> str:
    """The version number with a digest of the code, which changes more often. Where it is installed does not count."""
    return f"{VERSION}-{digest(b''.join(_modules()))[:10]}"


def _modules() -> Iterator[bytes]:
    for entry in entries_under(PACKAGE, lambda entry: entry.name not in ("__pycache__", "data") and entry.is_dir()):
        if entry.name.endswith(".py"):
            with open(entry.path, "rb", buffering=0) as file:
                yield file.readall()
