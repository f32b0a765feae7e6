"""Defines what a prefix is made of."""

import hashlib
import os
from typing import NamedTuple


class File(NamedTuple):
    contents: bytes
    executable: bool = False


class Link(NamedTuple):
    target: str
    optional: bool = False  # gives way to whatever else has its name


Entry = File | Link


def digest(entry: Entry) -> str:
    data = b"file " + entry.contents if isinstance(entry, File) else b"link " + os.fsencode(entry.target)
    return hashlib.sha256(data).hexdigest()[:16]
