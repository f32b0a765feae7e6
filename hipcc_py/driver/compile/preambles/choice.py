"""Chooses the precompiled header for a pass, and makes one when that is due."""

from collections.abc import Sequence

from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.jobs import Spawn

from . import demand
from .candidates import Preamble, find_preambles, forced_preambles
from .hoister import Hoister
from .library import Choice, IsSpared, Library, variants
from .precompiled import key_for


class Chooser:
    def __init__(self, store: Store, runner: Runner, mode: str, siblings: Sequence[Pass], is_spared: IsSpared) -> None:
        self._store, self._mode = store, mode
        self._library = Library(store, runner, mode, siblings, is_spared)
        self.hoister = Hoister(self._library, store, runner, siblings)

    def choose(self, each_pass: Pass, spawn: Spawn) -> Choice | None:
        if self._mode not in ("toolchain", "auto"):
            return self._library.named(each_pass, spawn) or self._longest(forced_preambles(each_pass), each_pass, spawn)
        found = find_preambles(each_pass)
        if self._mode == "auto":
            return self._longest(found, each_pass, spawn)
        listed = [each for each in found if each.is_listed]
        may_hoist = listed != found and not listed[-1].has_library
        hoisted, hope = self.hoister.choose(found, each_pass, spawn) if may_hoist else (None, 0)
        return hoisted or self._longest(listed, each_pass, spawn, 1 - hope)

    def _longest(self, found: Sequence[Preamble], each_pass: Pass, spawn: Spawn, weight: float = 1) -> Choice | None:
        """The longest that fits, after making a longer one if that is due. This sighting counts for `weight`."""
        library, store = self._library, self._store
        preambles = {key_for(each, each_pass, store): each for one in found for each in variants(one)}
        best, unbuilt = None, []
        for key, preamble in reversed(preambles.items()):
            if (header := library.load(key)) is None:
                unbuilt.append(key)
            elif best := library.if_it_serves(header, preamble, each_pass, spawn):
                break
        base = best.header if best else None
        # A project's own headers change often and a library is dear, so the first one leaves them out.
        light = {key for key, each in preambles.items() if each.is_listed and not each.has_library}
        wanted = [key for key in unbuilt if weight and (base or key in light)]
        if any(map(store.is_claimed, wanted)):
            wanted = []  # a shorter one would be of no use once that is there
        if due := next((key for key in wanted if demand.is_due(key, base, store)), None):
            for key in wanted[wanted.index(due) :]:
                demand.reset(key, base, store)
            header = library.make(preambles[due], each_pass, spawn)
            if made := library.if_it_serves(header, preambles[due], each_pass, spawn):
                best, unbuilt = made, unbuilt[: unbuilt.index(due)]
        else:
            for key in () if base else wanted:
                demand.credit(key, None, weight, store)
        return best and best._replace(longer={key: preambles[key] for key in unbuilt})
