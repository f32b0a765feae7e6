"""Keeps a precompiled header in the cache, and what is known of hoisting one."""

import marshal
import os
import zlib
from typing import NamedTuple

from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.linker.interface.cache_keys import key_of

from .candidates import Line, Preamble
from .freshness import Snapshot
from .losses.lambdas import Lambda

KIND = "preambles"
SOURCE = "hipcc-py-preamble.h"  # how the name of the file with a preamble's text ends


class PrecompiledHeader(NamedTuple):
    key: str
    snapshot: Snapshot
    refusal: str = ""  # why the preamble cannot be precompiled, for as long as the snapshot holds
    checksum: int = 0  # of clang's file, and part of its name
    size: int = 0  # of the headers
    user_headers: tuple[str, ...] = ()  # those that -MMD lists
    watched: tuple[str, ...] = ()  # functions whose use may be an error that clang has not saved
    warnings: bytes = b""  # what clang said of a project's headers
    reminder: bytes = b""  # source that uses device variables as the headers' host code does
    lambdas: tuple[Lambda, ...] = ()  # those of the headers that clang names by counting

    @property
    def file_name(self) -> str:
        return f"{self.key}-{self.checksum:08x}.pch"

    @property
    def source_name(self) -> str:
        return f"{self.key}-{SOURCE}"

    @property
    def respelt(self) -> list[str]:
        """The absolute paths by which it knows headers that a plain compile spells otherwise."""
        return [absolute(path) for path in self.snapshot.files if absolute(path) != path]

    def is_intact(self, store: Store) -> bool:
        text = store.read_file(KIND, self.source_name)
        return text is not None and store.checksum_of_file(KIND, self.file_name, zlib.crc32(text)) == self.checksum

    def save(self, store: Store) -> bool:
        return store.put(KIND, self.key, marshal.dumps((self.key, tuple(self.snapshot), *self[2:])))


class Hoisting(NamedTuple):
    """Which listed headers may be read before a preamble that includes them: see `hoister.py`."""

    snapshot: Snapshot
    may_grow: bool = False  # nothing stood in the way, so a longer preamble could give more
    refusal: str = ""
    directives: tuple[str, ...] = ()
    own_text: str = ""  # a digest of the project's text that they pass
    instantiations: tuple[str, ...] = ()  # those that may then come out in another place

    def preamble(self, each_pass: Pass) -> Preamble:
        return Preamble(tuple(each_pass.forced[:1]), tuple(Line(text, SOURCE) for text in self.directives))

    def save(self, key: str, store: Store) -> bool:
        return store.put(KIND, key, marshal.dumps((tuple(self.snapshot), *self[1:])))


def load_hoisting(key: str, store: Store) -> Hoisting | None:
    if (stored := store.get(KIND, key)) is None:
        return None
    snapshot, *rest = marshal.loads(stored)
    return hoisting if (hoisting := Hoisting(Snapshot(*snapshot), *rest)).snapshot.still_holds() else None


def load(key: str, store: Store) -> PrecompiledHeader | None:
    """What the cache knows of a preamble, if that still holds."""
    if (stored := store.get(KIND, key)) is None:
        return None
    key, snapshot, *rest = marshal.loads(stored)
    header = PrecompiledHeader(key, Snapshot(*snapshot), *rest)
    if header.snapshot.still_holds() and (header.refusal or header.is_intact(store)):
        return header
    store.remove(KIND, key)
    store.remove(KIND, header.file_name)
    return None


def key_for(preamble: Preamble, each_pass: Pass, store: Store) -> str:
    # Clang looks for the header of an -include in the working folder first.
    is_local = (
        len(preamble.forced) > 1 or not os.path.isabs(preamble.folder or "/") or os.path.exists(preamble.forced[0])
    )
    facts = preamble.forced, preamble.text, preamble.folder, preamble.is_listed
    flags = (each_pass.narrowed if preamble.is_narrow else each_pass).key
    return key_of(marshal.version, store.folder, flags, facts, os.getcwd() if is_local else "")


def absolute(path: str) -> str:
    """As clang cleans a path: without `.`, but with any `..`."""
    if path.startswith("/") and "/./" not in path and "//" not in path:
        return path
    return "/" + "/".join(part for part in os.path.join(os.getcwd(), path).split("/") if part not in ("", "."))
