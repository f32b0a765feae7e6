"""Keeps a precompiled header in the cache."""

import marshal
import os
import zlib
from typing import NamedTuple

from hipcc_py.cache.digests import Digests
from hipcc_py.cache.snapshot import Snapshot
from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.driver.compile.passes.cc1_options import Precompiling
from hipcc_py.linker.interface.cache_keys import key_of

from .losses.lambdas import Lambda
from .preambles import Preamble

KIND = "preambles"
SOURCE = "hipcc-py-preamble.h"  # how the name of the file with a preamble's text ends


class PrecompiledHeader(NamedTuple):
    key: str
    snapshot: Snapshot
    identifiers: bytes  # every one in the headers, between spaces
    refusal: str = ""  # why the preamble cannot be precompiled, for as long as the snapshot holds
    checksum: int = 0  # of clang's file, and part of its name
    user_headers: tuple[str, ...] = ()  # those that -MMD lists
    watched: tuple[str, ...] = ()  # a project's functions whose use may be an error that clang has not saved
    warnings: bytes = b""  # what clang said of a project's headers
    reminder: bytes = b""  # source that uses device variables as the headers' host code does
    lambdas: tuple[Lambda, ...] = ()  # those of the headers that clang names by counting

    @property
    def file_name(self) -> str:
        return f"{self.key}-{self.checksum:08x}.pch"

    @property
    def respelt(self) -> list[str]:
        """The absolute paths by which it knows headers that a plain compile spells otherwise."""
        return [absolute(path) for path in self.snapshot.files if absolute(path) != path]

    def mentions(self, identifier: str) -> bool:
        return b" %b " % os.fsencode(identifier) in self.identifiers

    def is_intact(self, store: Store) -> bool:
        text = store.read_file(KIND, f"{self.key}-{SOURCE}")
        return text is not None and store.checksum_of_file(KIND, self.file_name, zlib.crc32(text)) == self.checksum

    def save(self, store: Store) -> bool:
        return store.put(KIND, self.key, marshal.dumps((self.key, tuple(self.snapshot), *self[2:])))


def load(key: str, store: Store, digests: Digests) -> PrecompiledHeader | None:
    """What the cache knows of a preamble, if that still holds."""
    if (stored := store.get(KIND, key)) is None:
        return None
    key, snapshot, *rest = marshal.loads(stored)
    header = PrecompiledHeader(key, Snapshot(*snapshot), *rest)
    holds = header.snapshot.has_same_files(digests) and header.snapshot.has_same_folders()
    return header if holds and (header.refusal or header.is_intact(store)) else None


def shaping(cc1: Cc1) -> Cc1:
    """The part of a pass's command that its precompiled header is made with."""
    kept = cc1.keeping(lambda each: each.is_known and each.option.precompiling is not Precompiling.INDIFFERENT)
    return kept.without("-include")


def flags_key(cc1: Cc1, store: Store, digests: Digests) -> str:
    """A precompiled header holds absolute paths, that of the cache too. The cache's limit decides whether it fits."""
    place = "" if all(map(os.path.isabs, cc1.searched_folders)) else os.getcwd()
    flags = [each.words for each in shaping(cc1).arguments]
    return key_of(marshal.version, digests.of_tool(cc1.clang), flags, place, store.folder, store.limit)


def key_for(preamble: Preamble, flags: str) -> str:
    # Clang looks for the header of an -include in the working folder first.
    is_local = (
        len(preamble.forced) > 1 or not os.path.isabs(preamble.folder or "/") or os.path.exists(preamble.forced[0])
    )
    facts = preamble.forced, preamble.text, preamble.folder, preamble.is_listed
    return key_of(flags, facts, os.getcwd() if is_local else "")


def absolute(path: str) -> str:
    """As clang cleans a path: without `.`, but with any `..`."""
    if path.startswith("/") and "/./" not in path and "//" not in path:
        return path
    return "/" + "/".join(part for part in os.path.join(os.getcwd(), path).split("/") if part not in ("", "."))
