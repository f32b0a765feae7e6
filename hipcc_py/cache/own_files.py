"""Tells the files that some release of hipcc-py wrote from whatever else is in the cache folder.

An entry is a plain file, KIND/VERSION-KEY. One that clang reads has a name that goes on, and ends in `.pch` or `.h`.
"""

import os
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress

from hipcc_py.bundler.base.folders import listing

# Patterns, which `re` compiles on first use: most compiles need none.
_VERSION = r"\d+\.\d+\.\d+[\w.+]*-[0-9a-f]{10}-"
_KEY = r"[0-9a-f]{40}"
_FOR_CLANG = r"-[\w-]+\.(pch|h)"
_UNFINISHED = r"\.[0-9a-f]{12}\.tmp"
_ENTRY = f"{_VERSION}{_KEY}({_FOR_CLANG})?({_UNFINISHED})?"
_FOR_CLANG_IN_RELEASE_1 = rf"{_KEY}(-[0-9a-f]{{8}}\.pch|\.h)({_UNFINISHED})?"
_SCRATCH_FOLDER = r"hipcc-py-([0-9a-f]{8}-)?[0-9a-f]{12}"

_KINDS_OF_RELEASE_1 = ("demand", "digests", "links", "outlines", "partitions", "preambles", "vetted")
_CHECKSUM_SIZE = 4


def own_files(root: str) -> Iterator[tuple[str, str]]:
    """The kind and the path of each."""
    for kind in listing(root):
        with suppress(OSError), os.scandir(os.path.join(root, kind)) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False) and _is_entry(kind, entry.name, entry.path):
                    yield kind, entry.path
                elif kind == "work" and is_scratch_folder(entry.name) and not entry.is_symlink():
                    for parent, _, names in os.walk(entry.path):
                        yield from ((kind, os.path.join(parent, each)) for each in names)


def is_scratch_folder(name: str) -> bool:
    """Whether `jobs/scratch.py` gives such a name to the folder of one run."""
    return re.fullmatch(_SCRATCH_FOLDER, name) is not None


def checksum(key: str, data: bytes | memoryview) -> bytes:
    """The first bytes of an entry."""
    return zlib.crc32(data, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_SIZE, "little")


def _is_entry(kind: str, name: str, path: str) -> bool:
    if re.fullmatch(_ENTRY, name):
        return True
    if kind not in _KINDS_OF_RELEASE_1:
        return False
    # Release 1 put no version in a name, and a bare key looks like any SHA-1.
    if re.fullmatch(_KEY, name):
        return _has_checksum(name, path)
    return kind == "preambles" and re.fullmatch(_FOR_CLANG_IN_RELEASE_1, name) is not None


def _has_checksum(name: str, path: str) -> bool:
    with suppress(OSError), open(path, "rb") as contents:
        stated, found = contents.read(_CHECKSUM_SIZE), zlib.crc32(name.encode())
        while piece := contents.read(1 << 20):
            found = zlib.crc32(piece, found)
        return stated == found.to_bytes(_CHECKSUM_SIZE, "little")
    return False
