"""Decides when a preamble is worth precompiling. That costs whole passes, which a one-off compile must not pay.

The first is one that has been seen before. A longer one follows once its extra headers have been parsed for as long
as precompiling it would take, with bytes of headers standing in for time.
"""

import os
from collections.abc import Container
from functools import cache

from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.toolchain.layouts import listing

from .candidates import Preamble
from .include_graph import IncludeGraph
from .precompiled import PrecompiledHeader

_KIND, _SHARED = "demand", b"shared"
_SOURCES_THAT_PAY = 8  # hoisting costs what it saves this many


def is_due(key: str, base: PrecompiledHeader | None, store: Store) -> bool:
    earned = store.get(_KIND, _counter(key, base))
    return earned is not None and float(earned) >= 1


def credit(key: str, base: PrecompiledHeader | None, share: float, store: Store) -> None:
    earned = float(store.get(_KIND, counter := _counter(key, base)) or 0)
    store.put(_KIND, counter, str(earned + share).encode())


def parsed_share(
    preamble: Preamble, base: PrecompiledHeader, includes: IncludeGraph, among: Container[str] | None
) -> float:
    """The share of a preamble's headers that a pass parsed on top of `base`. With `among`, only those count."""
    reached = includes.reached_from([line.header for line in preamble.lines if line.header] + list(preamble.forced[1:]))
    reached -= {path.lstrip("/") for path in base.snapshot.files}
    parsed = sum(_size(label) for label in reached if among is None or _path(label) in among)
    return parsed / (base.size + parsed) / (2 if preamble.has_library else 1)  # its examination takes twice as long


def is_shared(key: str, source: str, expects_many: bool, store: Store) -> bool:
    """Note that a source starts with a preamble, and tell whether enough have for hoisting to be likely to pay."""
    noted, path = store.get(_KIND, key) or b"", os.fsencode(os.path.abspath(source))
    if noted == _SHARED:
        return True  # also after an edit of the preamble, when the check is cheap
    sources = {*noted.split(b"\0"), path} - {b""}
    is_enough = len(sources) >= (2 if expects_many else _SOURCES_THAT_PAY)
    store.put(_KIND, key, _SHARED if is_enough else b"\0".join(sources))
    return is_enough


@cache
def has_many_neighbours(source: str) -> bool:
    """A build does not say how many sources it has, but their folder gives a hint."""
    suffix = os.path.splitext(source)[1]
    return sum(name.endswith(suffix) for name in listing(os.path.dirname(source) or ".")) >= 2 * _SOURCES_THAT_PAY


def heaviest_include(includes: IncludeGraph, base: PrecompiledHeader, each_pass: Pass) -> str | None:
    """The project header that brings in the most bytes. One that only passes on another's gives way to that."""
    known = {path.lstrip("/") for path in base.snapshot.files}

    def weight(label: str) -> int:
        return sum(map(_size, includes.reached_from([label]) - known))

    path = [each_pass.source]
    while own := [each for each in includes.included_by(path[-1]) if _path(each) not in each_pass.toolchain]:
        heaviest = max(own, key=weight)
        if heaviest in path or (path[1:] and weight(heaviest) < 0.9 * weight(path[1])):
            break
        path.append(heaviest)
    return _path(path[-1]) if path[1:] else None


def reset(key: str, base: PrecompiledHeader | None, store: Store) -> None:
    store.remove(_KIND, _counter(key, base))


def _counter(key: str, base: PrecompiledHeader | None) -> str:
    return key_of(key, base.key if base else None)


def _path(label: str) -> str:
    return label if os.path.isfile(label) else f"/{label}"


def _size(label: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path := _path(label)) else 0
