"""A precompiled opening, and its place in the cache."""

import marshal
import os
import zlib
from typing import NamedTuple

from hipcc_py.cache.store import Store
from hipcc_py.linker.fingerprints import key_of

from .freshness import Snapshot
from .openings import Opening
from .passes import Pass

KIND = "preambles"


class DeviceNames(NamedTuple):
    """The functions and variables that a project's headers declare for the device."""

    any: frozenset[str] = frozenset()
    only: frozenset[str] = frozenset()  # not for the host as well


class Preamble(NamedTuple):
    key: str
    snapshot: Snapshot
    refusal: str = ""  # why the opening cannot be precompiled, for as long as the snapshot holds
    checksum: int = 0  # of the precompiled header, and part of its file's name
    size: int = 0  # of the headers
    identifiers: bytes = b""  # every one in the headers, between spaces
    device_names: DeviceNames = DeviceNames()

    @property
    def file_name(self) -> str:
        return f"{self.key}-{self.checksum:08x}.pch"

    @property
    def respelt(self) -> list[str]:
        """The absolute paths by which the precompiled header knows headers that a plain compile spells otherwise."""
        return [absolute(path) for path in self.snapshot.files if absolute(path) != path]

    def mentions(self, identifier: str) -> bool:
        return b" %b " % os.fsencode(identifier) in self.identifiers

    def is_intact(self, opening: Opening, store: Store) -> bool:
        compiled = store.read_file(KIND, self.file_name)
        is_sound = compiled is not None and zlib.crc32(compiled) == self.checksum
        return is_sound and store.read_file(KIND, source_name(self.key)) == opening.text

    def save(self, store: Store) -> bool:
        plain = self._replace(snapshot=tuple(self.snapshot), device_names=tuple(self.device_names))  # type: ignore[arg-type]
        return store.put(KIND, self.key, marshal.dumps(tuple(plain)))


def load(key: str, store: Store) -> Preamble | None:
    if (stored := store.get(KIND, key)) is None:
        return None
    plain = Preamble(*marshal.loads(stored))
    return plain._replace(snapshot=Snapshot(*plain.snapshot), device_names=DeviceNames(*plain.device_names))


def key_for(opening: Opening, each_pass: Pass, store: Store) -> str:
    # Clang looks for the header of an -include in the working folder first.
    is_local = len(opening.forced) > 1 or not os.path.isabs(opening.folder or "/")
    place = os.getcwd() if is_local else ""
    return key_of(marshal.version, store.folder, each_pass.key, opening.forced, opening.text, opening.folder, place)


def source_name(key: str) -> str:
    return f"{key}.h"


def absolute(path: str) -> str:
    """As clang cleans a path: without `.`, but with any `..`."""
    if path.startswith("/") and "/./" not in path and "//" not in path:
        return path
    return "/" + "/".join(part for part in os.path.join(os.getcwd(), path).split("/") if part not in ("", "."))
