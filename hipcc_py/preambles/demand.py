"""When an opening has earned a preamble. Making one costs a whole pass, which a one-off compile must not pay.

The first is made for an opening that has been seen before. A longer one is made once the extra headers have been
parsed for as long as it would take to make it, with bytes of headers standing in for time.
"""

import os

from hipcc_py.cache.store import Store
from hipcc_py.linker.fingerprints import key_of

from .include_graph import IncludeGraph
from .openings import Opening
from .preamble import Preamble

_KIND = "demand"


def is_due(key: str, base: Preamble | None, store: Store) -> bool:
    earned = store.get(_KIND, _counter(key, base))
    return earned is not None and float(earned) >= 1


def note_sighting(key: str, store: Store) -> None:
    store.put(_KIND, _counter(key, None), b"1")


def note_parse(key: str, opening: Opening, base: Preamble, includes: IncludeGraph, store: Store) -> None:
    """Credit an opening with the share of its headers that a pass parsed on top of `base`."""
    reached = includes.reached_from([line.header for line in opening.lines if line.header])
    parsed = sum(map(_size, reached - {path.lstrip("/") for path in base.snapshot.files}))
    if parsed:
        earned = float(store.get(_KIND, _counter(key, base)) or 0) + parsed / (base.size + parsed)
        store.put(_KIND, _counter(key, base), str(earned).encode())


def reset(key: str, base: Preamble | None, store: Store) -> None:
    store.remove(_KIND, _counter(key, base))


def _counter(key: str, base: Preamble | None) -> str:
    return key_of(key, base.key if base else None)


def _size(label: str) -> int:
    return next((os.path.getsize(path) for path in (f"/{label}", label) if os.path.isfile(path)), 0)
