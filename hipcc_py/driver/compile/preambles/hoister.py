"""Lets a pass read first, precompiled, the listed headers that its project's headers include further down.

    // common.h                                   what the pass reads
    struct Tensor { ... };                        #include <mutex>            precompiled
    #include <mutex>                              #include <hip/hip_fp16.h>   precompiled
    int rank(const Tensor &);                     the source, from its first line: the two includes now do nothing
    #include <hip/hip_fp16.h>

No text of the project is precompiled. Checking that the order does not matter costs several passes, so it waits until
several sources have started with the same preamble.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import chain

from hipcc_py.bundler.base.errors import Error
from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.linker.interface.jobs import Spawn

from . import demand
from .candidates import Preamble
from .library import Choice, Library, fits, variants
from .precompiled import KIND, Hoisting, key_for, load_hoisting
from .trials import Declined, Trials

_MOST_REFUSALS = 2  # in a row, after which no more preambles are examined under these flags


class Hoister:
    def __init__(self, library: Library, store: Store, runner: Runner, siblings: Sequence[Pass]) -> None:
        self._library, self._store, self._runner = library, store, runner
        # Only the host's pass shows the templates that the host's functions ask for.
        self._hosts = [each for each in siblings if not each.is_for_device]
        self._loaded: dict[str, Hoisting | None] = {}
        self._lock = threading.Lock()
        self._examining = defaultdict[str, threading.Lock](threading.Lock)

    def choose(self, found: Sequence[Preamble], each_pass: Pass, spawn: Spawn) -> tuple[Choice | None, float]:
        """The hoisted headers, or else the hope that the next sources get them, and so need no others."""
        if not (self._hosts and each_pass.traits.hoists_faithfully) or self._is_given_up(each_pass):
            return None, 0
        listed = [each for each in found if each.is_listed][-1]
        known, longer = self._longest_known(found, each_pass)
        best, hope = self._try(known, listed, each_pass, spawn) if known else (None, 0)
        if best:
            due = [each for key, each in longer.items() if demand.is_due(key, best.header, self._store)]
        elif hope or self._refusals() >= _MOST_REFUSALS:
            return None, hope
        else:
            due = [each for each in longer.values() if self._is_shared(each, each_pass)]
        if not due:
            return (best._replace(longer=longer), 0) if best else (None, self._hope(each_pass) if longer else 0)
        better, hope = self._try(due[0], listed, each_pass, spawn)
        return better or best, hope

    def give_up(self, each_pass: Pass) -> None:
        """For this source alone."""
        self._store.put(KIND, _source_key("not hoisted", each_pass), b"")

    def _is_given_up(self, each_pass: Pass) -> bool:
        return self._store.get(KIND, _source_key("not hoisted", each_pass)) is not None

    def _is_shared(self, preamble: Preamble, each_pass: Pass) -> bool:
        key = self._key(preamble, self._hosts[0])
        return demand.is_shared(key, each_pass.source, self._expects_many(each_pass), self._store)

    def _expects_many(self, each_pass: Pass) -> bool:
        """A large folder speaks for its first shared preamble alone: the others are those of its odd files."""
        return not self._has_hoisted() and demand.has_many_neighbours(each_pass.source)

    def _hope(self, each_pass: Pass) -> float:
        """How likely it is that few sources will be left without hoisting."""
        key = _source_key("compiled", each_pass)
        if self._store.get(KIND, key) is not None or not demand.has_many_neighbours(each_pass.source):
            return 0
        self._store.put(KIND, key, b"")
        return 0.75 if self._has_hoisted() else 0.5

    def _has_hoisted(self) -> bool:
        return self._store.get(KIND, self._refusals_key) == b"0"

    @property
    def _refusals_key(self) -> str:
        return key_of("refusals", self._hosts[0].key)

    def _refusals(self) -> int:
        return int(self._store.get(KIND, self._refusals_key) or 0)

    def _longest_known(self, found: Sequence[Preamble], each_pass: Pass) -> tuple[Preamble | None, dict[str, Preamble]]:
        """The longest preamble that has been examined, and the longer ones that may give more."""
        longer: dict[str, Preamble] = {}
        for preamble in (each for each in reversed(found) if not each.is_listed):
            key = self._key(preamble, each_pass)
            if hoisting := self._load(key) or self._load(self._key(preamble, self._hosts[0])):
                return preamble, longer if hoisting.may_grow else {}
            longer[key] = preamble
        return None, longer

    def _try(self, preamble: Preamble, listed: Preamble, each_pass: Pass, spawn: Spawn) -> tuple[Choice | None, float]:
        hoistings = self._examined(preamble, listed, each_pass, spawn)
        return self._choice(preamble, hoistings, each_pass, spawn), 0 if _is_settled(hoistings) else 1

    def _choice(
        self, preamble: Preamble, hoistings: Sequence[Hoisting | None], each_pass: Pass, spawn: Spawn
    ) -> Choice | None:
        host, own = hoistings
        refusal = next((each.refusal for each in hoistings if each and each.refusal), "")
        if own and host and not refusal and own.own_text != host.own_text:
            refusal = "the host and the device see other text before them"
        if refusal:
            self._runner.timeline.remark(f"what {preamble.title} includes is not precompiled, as {refusal}")
            return None
        if not (own and host and fits(own.snapshot, preamble, each_pass)):
            return None
        if not (choice := self._precompiled(own, each_pass, spawn)):
            return None
        expected = [each.path for each in preamble.outer_headers] + [each.header for each in preamble.lines]
        return choice._replace(expected=list(filter(None, expected)), moved=own.instantiations + host.instantiations)

    def _examined(self, preamble: Preamble, listed: Preamble, each_pass: Pass, spawn: Spawn) -> list[Hoisting | None]:
        """For the host's pass and this; None while another call is at it."""
        passes = [self._hosts[0], each_pass]
        keys = [self._key(preamble, each) for each in passes]
        for each in chain(passes, self._library.siblings_while_claimed(keys, spawn)):
            if _is_settled(list(map(self._load, keys))):
                break
            key = self._key(preamble, each)
            if not self._load(key) and (lock := self._examining[key]).acquire(blocking=False):
                try:
                    self._examine(key, Trials(preamble, each, spawn, self._runner.scratch_path), listed, spawn)
                finally:
                    lock.release()
        for key in keys:
            with self._examining[key]:
                pass  # only another pass of this call is waited for
        return list(map(self._load, keys))

    def _examine(self, key: str, clang: Trials, listed: Preamble, spawn: Spawn) -> None:
        with self._store.claim(key) as is_ours:
            if not is_ours or self._load(key):
                return
            from .hoisting_check import examine

            hoisting = examine(clang, listed, self._store, partial(self._file_of, clang.each_pass, spawn))
            if not hoisting.save(key, self._store):
                raise Error("the cache cannot be written")
            if not clang.each_pass.is_for_device:  # so that a preamble counts once
                self._store.put(KIND, self._refusals_key, b"%d" % (self._refusals() + 1 if hoisting.refusal else 0))

    def _file_of(self, each_pass: Pass, spawn: Spawn, hoisting: Hoisting) -> str:
        if (choice := self._precompiled(hoisting, each_pass, spawn)) is None:
            raise Declined("those headers cannot be precompiled")
        return self._store.path(KIND, choice.header.file_name)

    def _precompiled(self, hoisting: Hoisting, each_pass: Pass, spawn: Spawn) -> Choice | None:
        library = self._library
        for preamble in reversed(variants(hoisting.preamble(each_pass))):
            key = key_for(preamble, each_pass, self._store)
            if (header := library.make(preamble, each_pass, spawn) or library.awaited(key)) is None:
                raise Error("another call is precompiling them")
            if choice := library.if_it_serves(header, preamble, each_pass, spawn):
                return choice
        return None

    def _key(self, preamble: Preamble, each_pass: Pass) -> str:
        return key_of("hoisting", key_for(preamble, each_pass, self._store))

    def _load(self, key: str) -> Hoisting | None:
        with self._lock:
            self._loaded[key] = self._loaded.get(key) or load_hoisting(key, self._store)
            return self._loaded[key]


def _is_settled(hoistings: Sequence[Hoisting | None]) -> bool:
    return all(hoistings) or any(each and each.refusal for each in hoistings)


def _source_key(subject: str, each_pass: Pass) -> str:
    return key_of(subject, each_pass.key, os.path.abspath(each_pass.source))
