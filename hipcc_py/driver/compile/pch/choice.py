"""Chooses the precompiled header for a pass. A named one is made at once, and any other after a few sightings."""

import marshal
import os
import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.driver.compile.passes.context import Context
from hipcc_py.linker.interface.jobs import Declined, Spawn

from .losses.lambdas import placeholders
from .preambles import Preamble, find_preambles, forced_preambles
from .precompiled import PrecompiledHeader, flags_key, key_for, load

SIGHTINGS = 3  # making one costs a little more than a pass, which a one-off compile must not pay
_COUNTS, _MOST_COUNTED = "sightings", 512


class Choice(NamedTuple):
    header: PrecompiledHeader
    preamble: Preamble
    lambdas: bytes  # source that brings clang's count of lambdas to where the headers left it


class Chooser:
    """It serves all `passes` of one source."""

    def __init__(self, passes: Sequence[Cc1], store: Store, context: Context) -> None:
        self._hosts, self._store, self._context = [each for each in passes if not each.is_for_device], store, context
        self._loaded: dict[str, PrecompiledHeader | None] = {}
        self._lock = threading.Lock()
        self._making: dict[str, threading.Lock] = {}

    def choose(self, cc1: Cc1, leaders: Iterable[Cc1], spawn: Spawn) -> Choice | Declined:
        """`leaders` are all the passes that need a precompiled header of their own, as `cc1` does."""
        settings = self._context.settings
        if settings.precompile in ("toolchain", "auto"):
            found = find_preambles(cc1, settings.hip_path)
            return self._longest([each for each in found if each.is_listed or settings.is_vouched_for], cc1, spawn)
        wrapper, *named = forced_preambles(cc1)
        for preamble in named:
            choice = self._if_it_serves(self._named(preamble, cc1, leaders, spawn), preamble, cc1, spawn)
            if isinstance(choice, Choice):
                return choice
            self._context.noted("no precompiled header", choice)
        return self._longest([wrapper], cc1, spawn)

    def _named(self, preamble: Preamble, cc1: Cc1, others: Iterable[Cc1], spawn: Spawn) -> PrecompiledHeader | None:
        """If another call is making it, we make those of the other passes meanwhile, or assist, and then wait."""
        if header := self._make(preamble, cc1, spawn):
            return header
        key = self._key(preamble, cc1)
        others = [each for each in others if self._key(preamble, each) != key]
        for other in others:
            if self._store.is_claimed(key):
                self._make(preamble, other, spawn)
        for each in (cc1, *others):
            if self._store.is_claimed(key):
                self._assist(preamble, each, spawn)
        self._store.wait_for_claim(key)
        return self._load(key)

    def _longest(self, preambles: Sequence[Preamble], cc1: Cc1, spawn: Spawn) -> Choice | Declined:
        """The longest that serves, after making a longer one if that is due."""
        flags = flags_key(cc1, self._store, self._context.digests)
        best: Choice | Declined = Declined(f"these headers have not been seen {SIGHTINGS} times")
        unmade = []
        for preamble in reversed(preambles):
            if (header := self._load(key_for(preamble, flags))) is None:
                unmade.append(preamble)
            elif isinstance(best := self._if_it_serves(header, preamble, cc1, spawn), Choice):
                held = header.snapshot.files
                unmade = [each for each in unmade if any(line.header not in held for line in each.lines if line.header)]
                break
        if due := self._count_sighting(unmade, flags):
            made = self._if_it_serves(self._make(due, cc1, spawn), due, cc1, spawn)
            return made if isinstance(made, Choice) or isinstance(best, Declined) else best
        return best

    def _count_sighting(self, unmade: Sequence[Preamble], flags: str) -> Preamble | None:
        """The longest preamble that is now due. Every count then starts again, as that one may serve in their place."""
        if not unmade:
            return None
        stored = self._store.get(_COUNTS, flags)
        counts: dict[str, int] = marshal.loads(stored) if stored else {}
        for preamble in unmade:
            key = key_for(preamble, flags)
            counts[key] = counts.pop(key, 0) + 1
            if counts[key] >= SIGHTINGS:
                self._store.remove(_COUNTS, flags)
                return preamble
        self._store.put(_COUNTS, flags, marshal.dumps(dict(list(counts.items())[-_MOST_COUNTED:])))
        return None

    def _key(self, preamble: Preamble, cc1: Cc1) -> str:
        return key_for(preamble, flags_key(cc1, self._store, self._context.digests))

    def _load(self, key: str) -> PrecompiledHeader | None:
        """Checking one takes 30 ms, and every device pass asks for the host's."""
        with self._lock:
            self._loaded[key] = self._loaded.get(key) or load(key, self._store, self._context.digests)
            return self._loaded[key]

    def _make(self, preamble: Preamble, cc1: Cc1, spawn: Spawn) -> PrecompiledHeader | None:
        """The precompiled header, which is made unless it is there. None if another call is making it."""
        if made := self._load(key := self._key(preamble, cc1)):
            return made
        with self._making.setdefault(key, threading.Lock()), self._store.claim(key) as is_ours:
            if (made := self._load(key)) is None and is_ours:
                from .build import build

                made = self._loaded[key] = build(key, preamble, cc1, self._store, self._context, spawn)
        return made

    def _assist(self, preamble: Preamble, cc1: Cc1, spawn: Spawn) -> None:
        from .build import assist

        if self._store.is_claimed(key := self._key(preamble, cc1)):
            assist(key, preamble, cc1, self._store, self._context, spawn)

    def _if_it_serves(
        self, header: PrecompiledHeader | None, preamble: Preamble, cc1: Cc1, spawn: Spawn
    ) -> Choice | Declined:
        if header is None:
            return Declined("another call is still making it")
        if header.refusal:
            return Declined(f"{preamble.title} is not precompiled, as {header.refusal}")
        mode = self._context.settings.precompile
        records_paths = cc1.has("-fmacro-prefix-map=") or (mode == "toolchain" and cc1.has("-debug-info-kind="))
        if records_paths and mode in ("toolchain", "auto") and header.respelt:
            return Declined("the object would spell its headers' paths otherwise")
        if not _fits(header, preamble, cc1):
            return Declined(f"{preamble.title} cannot be read before the header that includes it")
        if preamble.is_listed:
            return Choice(header, preamble, b"")
        if not cc1.is_for_device:
            return Choice(header, preamble, placeholders(header.lambdas))
        # A device pass counts the lambdas in host variables too, but only the host's pass shows them.
        lambdas = header.lambdas
        for host in self._hosts:
            twin = self._load(self._key(preamble, host)) if mode == "auto" else self._named(preamble, host, [], spawn)
            if twin is None or twin.refusal:
                return Declined(f"{preamble.title} is not precompiled for the host")
            lambdas += twin.lambdas
        return Choice(header, preamble, placeholders(lambdas))


def _fits(header: PrecompiledHeader, preamble: Preamble, cc1: Cc1) -> bool:
    """A header that is looked through must not have been read before, and nothing before it may care for its macros."""
    outer = preamble.outer_headers
    names = {os.path.basename(each.path) for each in outer}
    namesakes = [path for path in header.snapshot.files if os.path.basename(path) in names]
    macros = [name for each in outer for name in each.macros]
    return (
        not any(os.path.samefile(each.path, path) for each in outer for path in namesakes)
        and not any(header.mentions(name) or any(name in flag for flag in cc1.values("-D", "-U")) for name in macros)
        and len(set(macros)) == len(macros)
    )
