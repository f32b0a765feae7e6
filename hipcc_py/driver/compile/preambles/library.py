"""Finds and makes precompiled headers for the passes of one source, and tells whether one serves a pass."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.jobs import Job, Spawn

from .candidates import Preamble, forced_preambles
from .freshness import Snapshot
from .losses.lambdas import placeholders
from .precompiled import PrecompiledHeader, key_for, load

IsSpared = Callable[[Job, Spawn], bool]  # whether a pass needs no front end of its own


class Choice(NamedTuple):
    """How a pass is to use a precompiled header."""

    header: PrecompiledHeader
    preamble: Preamble
    expected: Sequence[str]  # the project's headers that clang must be seen to read
    lambdas: bytes = b""
    longer: Mapping[str, Preamble] = {}  # what the pass parses that could be precompiled too, by key
    moved: Sequence[str] = ()  # symbols that only a pass without hoisting puts in their place

    @property
    def watched(self) -> tuple[str, ...]:
        return *self.header.watched, *self.moved


class Library:
    """`mode` is "toolchain", "auto", or the header that the passes include last. `siblings` are all passes."""

    def __init__(self, store: Store, runner: Runner, mode: str, siblings: Sequence[Pass], is_spared: IsSpared) -> None:
        self._store, self._scratch_path, self._timeline = store, runner.scratch_path, runner.timeline
        self._mode, self._siblings, self._is_spared = mode, siblings, is_spared
        self._loaded: dict[str, PrecompiledHeader | None] = {}
        self._lock = threading.Lock()

    def load(self, key: str) -> PrecompiledHeader | None:
        """Checking one takes 30 ms, and every device pass asks for the host's."""
        with self._lock:
            self._loaded[key] = self._loaded.get(key) or load(key, self._store)
            return self._loaded[key]

    def make(self, preamble: Preamble, each_pass: Pass, spawn: Spawn) -> PrecompiledHeader | None:
        """The precompiled header, which is made unless it is there. None if another call is making it."""
        if made := self.load(key := key_for(preamble, each_pass, self._store)):
            return made
        with self._store.claim(key) as is_ours:
            if (made := self.load(key)) is None and is_ours:
                from .build import build

                made = self._loaded[key] = build(key, preamble, each_pass, self._store, spawn, self._scratch_path)
        return made

    def awaited(self, key: str) -> PrecompiledHeader | None:
        self._store.wait_for_claim(key)
        return self.load(key)

    def named(self, each_pass: Pass, spawn: Spawn) -> Choice | None:
        """The header that the user named. It is made at first sight, and waited for if another call is making it."""
        if len(each_pass.forced) < 2:
            return None
        preamble = forced_preambles(each_pass)[-1]
        key = key_for(preamble, each_pass, self._store)
        header = self.make(preamble, each_pass, spawn)
        for other in () if header else self.siblings_while_claimed([key], spawn):
            self.make(forced_preambles(other)[-1], other, spawn)
        return self.if_it_serves(header or self.awaited(key), preamble, each_pass, spawn)

    def siblings_while_claimed(self, keys: Sequence[str], spawn: Spawn) -> Iterator[Pass]:
        """The passes to work for rather than wait idly, as long as another call is making one of these entries."""
        waiting = takewhile(lambda _: any(map(self._store.is_claimed, keys)), self._siblings)
        return (other for other in waiting if not self._is_spared(other.job, spawn))

    def if_it_serves(
        self, header: PrecompiledHeader | None, preamble: Preamble, each_pass: Pass, spawn: Spawn
    ) -> Choice | None:
        if header is None:
            return None
        if header.refusal:
            self._timeline.remark(f"{preamble.title} is not precompiled, as {header.refusal}")
            return None
        maps_paths = self._mode == "auto" and each_pass.job.values_after("-fmacro-prefix-map=")
        if (maps_paths or (each_pass.records_paths and self._mode == "toolchain")) and header.respelt:
            return None
        if preamble.is_narrow and any(header.snapshot.sees(*flag) for flag in each_pass.project_flags):
            return None
        if not fits(header.snapshot, preamble, each_pass):
            return None
        lambdas = b"" if preamble.is_listed else self._lambdas(header, preamble, each_pass, spawn)
        expected = [each.path for each in preamble.outer_headers]
        return None if lambdas is None else Choice(header, preamble, expected, lambdas)

    def _lambdas(self, header: PrecompiledHeader, preamble: Preamble, each_pass: Pass, spawn: Spawn) -> bytes | None:
        """A device pass counts the lambdas in host variables too, but only the host's pass shows them."""
        lambdas = header.lambdas
        for host in (other for other in self._siblings if each_pass.is_for_device and not other.is_for_device):
            named = None if self._mode == "auto" else self.named(host, spawn)
            twin = named.header if named else self.load(key_for(preamble, host, self._store))
            if twin is None or twin.refusal:
                return None
            lambdas += twin.lambdas
        return placeholders(lambdas)


def variants(preamble: Preamble) -> list[Preamble]:
    """With all of a pass's flags, and then, as the better one, without the project's."""
    return [preamble, preamble._replace(is_narrow=True)] if preamble.is_listed else [preamble]


def fits(snapshot: Snapshot, preamble: Preamble, each_pass: Pass) -> bool:
    # A header that is looked through must not have been read before, and nothing before it may care for its guard.
    outer = preamble.outer_headers
    inside = set(map(os.path.basename, snapshot.files)) if outer else set()
    guards = [each.guard for each in outer if each.guard]
    return (
        not any(os.path.basename(each.path) in inside and _is_among(each.path, snapshot) for each in outer)
        and not any(snapshot.mentions(guard) or any(guard in word for word in each_pass.shared) for guard in guards)
        and len(set(guards)) == len(guards)
    )


def _is_among(path: str, snapshot: Snapshot) -> bool:
    return any(os.path.samefile(path, other) for other in snapshot.files)
