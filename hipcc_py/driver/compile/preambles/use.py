"""Runs a pass with the best precompiled header that there is, so that nothing but its time shows the difference."""

import os
import threading
from collections.abc import Iterable, Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.cache.store import Store
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn
from hipcc_py.toolchain.installation import Toolchain

from . import demand, restore
from .candidates import Preamble, find_preambles, forced_preambles
from .include_graph import IncludeGraph
from .losses import lost_errors
from .losses.lambdas import placeholders
from .pass_line import Pass
from .precompiled import KIND, SOURCE, PrecompiledHeader, key_for, load


class _Unfit(Exception):
    """Why only a plain pass gives the right result."""

    def __init__(self, reason: str, suspects: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.suspects = set(suspects)  # the watched functions that the pass generated


class Preambles:
    """`mode` is "toolchain", "auto", "off", or the header that the passes include last. `siblings` are all passes."""

    def __init__(self, store: Store, runner: Runner, toolchain: Toolchain, mode: str, siblings: Sequence[Job]) -> None:
        self._store, self._scratch_path, self._timeline = store, runner.scratch_path, runner.timeline
        self._toolchain, self._mode, self._siblings = toolchain, mode, siblings
        self._is_vouched_for = mode != "toolchain"
        self._loaded: dict[str, PrecompiledHeader | None] = {}
        self._lock = threading.Lock()

    def run_pass(self, job: Job, spawn: Spawn) -> Outcome:
        if self._mode == "off" or not (self._is_vouched_for or self._toolchain.traits.precompiles_faithfully):
            return spawn(job)
        each_pass = self._read(job)
        header, outcome, suspects = None, None, set[str]()
        try:
            if obstacle := each_pass.obstacle(allow_debug=self._is_vouched_for):
                raise _Unfit(obstacle)
            preambles = self._candidates(each_pass)
            if header := self._named(each_pass, spawn) or self._choose(preambles, each_pass, spawn):
                outcome = self._run_with(header, preambles, each_pass, spawn)
        except (_Unfit, OSError, Error) as reason:  # the plain pass meets any real trouble too, and explains it
            self._timeline.remark(f"headers were parsed anew, as {reason}")
            suspects = reason.suspects if isinstance(reason, _Unfit) else set()
        self._timeline.count("passes", reused=outcome is not None)
        if outcome is not None:
            return outcome
        plain = spawn(job)
        if header and suspects and not plain.status:  # so these functions hold no error
            header._replace(watched=tuple(name for name in header.watched if name not in suspects)).save(self._store)
        return plain

    def _load(self, key: str) -> PrecompiledHeader | None:
        """Checking one takes 30 ms, and every device pass asks for the host's."""
        with self._lock:
            self._loaded[key] = self._loaded.get(key) or load(key, self._store)
            return self._loaded[key]

    def _read(self, job: Job) -> Pass:
        return Pass(job, self._toolchain.hip_path, self._toolchain.traits)

    def _candidates(self, each_pass: Pass) -> dict[str, Preamble]:
        if self._mode in ("toolchain", "auto"):
            found = find_preambles(each_pass, listed_only=not self._is_vouched_for)
        else:
            found = forced_preambles(each_pass)
        return {key_for(each, each_pass, self._store): each for each in found}

    def _named(self, each_pass: Pass, spawn: Spawn) -> PrecompiledHeader | None:
        """The header that the user named. It is made at first sight, and waited for if another call is making it."""
        if self._mode in ("toolchain", "auto") or len(each_pass.forced) < 2:
            return None
        key, preamble = self._candidates(each_pass).popitem()
        header = self._load(key) or self._make(key, preamble, each_pass, spawn)
        for other in map(self._read, self._siblings):  # rather than wait idly
            if header or not self._store.is_claimed(key):
                break
            self._make(*self._candidates(other).popitem(), other, spawn)
        if header is None:
            self._store.wait_for_claim(key)
            header = self._load(key)
        return header if header and self._serves(header, preamble, each_pass, spawn) else None

    def _make(self, key: str, preamble: Preamble, each_pass: Pass, spawn: Spawn) -> PrecompiledHeader | None:
        """None if another call is making it."""
        with self._store.claim(key) as is_ours:
            if (made := self._load(key)) is None and is_ours:
                from .build import build

                made = build(key, preamble, each_pass, self._store, spawn, self._scratch_path)
        return made

    def _choose(self, preambles: dict[str, Preamble], each_pass: Pass, spawn: Spawn) -> PrecompiledHeader | None:
        """The longest precompiled header that fits, after making a longer one if that is due."""
        base, unbuilt = None, []
        for key, preamble in reversed(preambles.items()):
            if (found := self._load(key)) is None:
                unbuilt.append(key)
            elif self._serves(found, preamble, each_pass, spawn):
                base = found
                break
        # A project's own headers change often, so the first one leaves them out.
        wanted = [key for key in unbuilt if base or preambles[key].is_listed]
        due = next((key for key in wanted if demand.is_due(key, base, self._store)), None)
        if due is None:
            for key in () if base else wanted:
                demand.note_sighting(key, self._store)
            return base
        demand.reset(due, base, self._store)
        made = self._make(due, preambles[due], each_pass, spawn)
        return made if made and self._serves(made, preambles[due], each_pass, spawn) else base

    def _serves(self, header: PrecompiledHeader, preamble: Preamble, each_pass: Pass, spawn: Spawn) -> bool:
        if header.refusal:
            self._timeline.remark(f"{preamble.title} is not precompiled, as {header.refusal}")
        maps_paths = self._mode == "auto" and each_pass.job.values_after("-fmacro-prefix-map=")
        is_respelt = header.respelt and (maps_paths or (each_pass.records_paths and not self._is_vouched_for))
        if header.refusal or is_respelt or not _fits(header, preamble, each_pass):
            return False
        return preamble.is_listed or self._lambdas(header, preamble, each_pass, spawn) is not None

    def _run_with(
        self, header: PrecompiledHeader, preambles: dict[str, Preamble], each_pass: Pass, spawn: Spawn
    ) -> Outcome:
        job, preamble, dot = each_pass.job, preambles[header.key], self._scratch_path("includes.dot")
        argv = [*each_pass.shared, *each_pass.own, "-include-pch", self._store.path(KIND, header.file_name)]
        lambdas = b"" if preamble.is_listed else self._lambdas(header, preamble, each_pass, spawn)
        if reminder := header.reminder + (lambdas or b""):
            write_chunks(path := self._scratch_path(f"uses-{SOURCE}"), [b"#pragma clang system_header\n", reminder])
            argv += ["-include", path]
        argv += [word for path in each_pass.forced[len(preamble.forced) :] for word in ("-include", path)]
        argv += [f"-preamble-bytes={preamble.skip},1"] if preamble.skip else []
        argv += [
            *lost_errors.watching(() if each_pass.is_front_end_only else header.watched),
            "-dependency-dot",
            dot,
            *job.argv[-3:],
        ]
        outcome = spawn(job._replace(argv=argv))
        if outcome.status < 0 and not outcome.stderr:
            return outcome  # killed, and not by its own fault
        generated = lost_errors.generated(outcome.stderr)
        if each_pass.is_front_end_only and not outcome.status:
            generated = bitcode.names_among(map_file(job.value_of("-o") or ""), header.watched)
        if generated:
            raise _Unfit(f"{min(generated)} may hold an error that clang does not save", generated)
        if outcome.status:
            raise _Unfit("the pass failed")

        with open(dot, errors="surrogateescape") as graph, open(job.value_of("-o") or "", "rb") as file:
            includes, output = IncludeGraph(graph.read()), file.read()
        stderr = restore.restore_diagnostics(outcome.stderr, preamble, header, each_pass)
        if stderr is None:
            raise _Unfit("a diagnostic would be worded otherwise")
        if not all(includes.has(each.path) for each in preamble.outer_headers):
            raise _Unfit("clang read other headers than expected")
        keeps_bitcode = "-fgpu-rdc" in each_pass.shared or not each_pass.is_for_device
        keeps_bitcode &= not (each_pass.is_front_end_only or self._is_vouched_for)
        has_debug_information = self._is_vouched_for and job.values_after("-debug-info-kind=")
        if not has_debug_information and restore.shows_precompiling(output, header, keeps_bitcode):
            raise _Unfit("the object would record where inline assembly or a header stands")
        if depfile := job.value_of("-dependency-file"):
            restore.restore_depfile(depfile, header, each_pass)
        self._timeline.remark(f"{preamble.title} was precompiled")
        if self._timeline.is_wanted and not self._is_vouched_for:
            self._suggest_header(includes, header, each_pass)
        for key in list(preambles)[list(preambles).index(header.key) + 1 :]:
            demand.note_parse(key, preambles[key], header, includes, self._store)
        return outcome._replace(stderr=stderr)

    def _lambdas(self, header: PrecompiledHeader, preamble: Preamble, each_pass: Pass, spawn: Spawn) -> bytes | None:
        """A device pass counts the lambdas in host variables too, but only the host's pass shows them."""
        lambdas = header.lambdas
        hosts = (
            other for other in map(self._read, self._siblings) if each_pass.is_for_device and not other.is_for_device
        )
        for host in hosts:
            twin = self._named(host, spawn) or self._load(key_for(preamble, host, self._store))
            if twin is None or twin.refusal:
                return None
            lambdas += twin.lambdas
        return placeholders(lambdas)

    def _suggest_header(self, includes: IncludeGraph, header: PrecompiledHeader, each_pass: Pass) -> None:
        if not each_pass.is_for_device and (best := demand.heaviest_include(includes, header, each_pass)):
            self._timeline.remark(f"naming {best} with --hipcc-precompile would gain most")


def _fits(header: PrecompiledHeader, preamble: Preamble, each_pass: Pass) -> bool:
    # A header that is looked through must not have been read before, and nothing before it may care for its guard.
    outer = preamble.outer_headers
    inside = set(map(os.path.basename, header.snapshot.files)) if outer else set()
    guards = [each.guard for each in outer if each.guard]
    return (
        not any(os.path.basename(each.path) in inside and _is_among(each.path, header) for each in outer)
        and not any(header.mentions(guard) or any(guard in word for word in each_pass.shared) for guard in guards)
        and len(set(guards)) == len(guards)
    )


def _is_among(path: str, header: PrecompiledHeader) -> bool:
    return any(os.path.samefile(path, other) for other in header.snapshot.files)
