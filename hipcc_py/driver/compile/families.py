"""Runs one front end for the targets of a source whose features and tokens are equal, such as gfx1100 and gfx1101.

Its IR then differs only in the processor's name, and in the device library that holds the processor's number. So the
name is changed in the bitcode, and that library is left to each back end.
"""

import os
import threading
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Generic, NamedTuple, TypeVar

from hipcc_py.bundler.base.binary import encode, map_file
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.retargeting import retargeted
from hipcc_py.cache.store import Store
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.cache_keys import digest, key_of, tool_identity
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from .passes.pass_line import CPU
from .passes.token_streams import reworded, stands_for_any_processor

_KIND = "families"
LINK = "-mlink-builtin-bitcode"
_ACTIONS = ("-emit-obj", "-emit-llvm-bc")
_PROBE = b"__attribute__((global)) void kernel() {} __attribute__((device)) void function() {}"
_PATIENCE = 3  # how many of a folder's sources may fail to share a front end before we expect that of the rest

_Result = TypeVar("_Result")


class _Once(Generic[_Result]):
    """Results by name, each computed by the first thread that asks."""

    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = {}
        self._results: dict[str, _Result] = {}

    def get(self, name: str, compute: Callable[[], _Result]) -> _Result:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._results:
                self._results[name] = compute()
            return self._results[name]


class _Preprocessed(NamedTuple):
    tokens: str  # a digest; unique if the processor shows in them
    depfile: str


class Families:
    """`passes` are those of one source. Their files do not matter."""

    def __init__(self, store: Store, runner: Runner, passes: Sequence[Job]) -> None:
        self._store, self._scratch_path, self._timeline = store, runner.scratch_path, runner.timeline
        self._passes = [each for each in passes if "-fcuda-is-device" in each.argv and "-emit-obj" in each.argv]
        self._features, self._preprocessed = _Once[str](), _Once[_Preprocessed]()
        self._modules = _Once[tuple[Outcome, str]]()

    def run_front_end(self, job: Job, run: Callable[[Job], Outcome], spawn: Spawn) -> Outcome | None:
        """None if the pass has to run its own. It must be `without_own_libraries`."""
        if not self._family(job, spawn):
            return None
        own, leader = job.value_of(CPU) or "", self.leader_of(job, spawn)
        outcome, module = self._modules.get(
            _command_key(job) + leader, partial(self._generate, job.with_value(CPU, leader), run)
        )
        if leader != own:
            if outcome.status or (stderr := reworded(outcome.stderr, leader, own)) is None:
                return None
            outcome = outcome._replace(stderr=stderr)
        if outcome.status:
            return outcome
        try:
            data = map_file(module)
            write_chunks(job.value_of("-o") or "", [data if leader == own else retargeted(data, leader, own)])
        except FormatError:
            return None
        if depfile := job.value_of("-dependency-file"):
            write_chunks(depfile, [map_file(self._preprocess(job, spawn).depfile)])
        self._timeline.count("front ends", reused=leader != own)
        return outcome

    def follows_another(self, job: Job, spawn: Spawn) -> bool:
        family = self._family(job, spawn)
        return bool(family) and self._leader(job, family, spawn) != job.value_of(CPU)

    def leader_of(self, job: Job, spawn: Spawn) -> str:
        """The first processor whose front end does as this pass's, which may be its own."""
        own, family = job.value_of(CPU) or "", self._family(job, spawn)
        if own in family[-1:]:
            leaders = [self._leader(job.with_value(CPU, each), family, spawn) for each in family]
            self._keep_score(job, has_paid=leaders != family)
        return self._leader(job, family, spawn) if family else own

    def _family(self, job: Job, spawn: Spawn) -> list[str]:
        """The processors whose commands and features are this pass's; none if it is alone."""
        own = job.value_of(CPU) or ""
        key = _command_key(job)
        family = [each.value_of(CPU) or "" for each in self._passes if _command_key(each) == key]
        if len(set(family)) < 2 or own not in family or self._score(job) >= _PATIENCE:
            return []
        features = {
            each: self._features.get(key + each, partial(self._probe, job.with_value(CPU, each), spawn))
            for each in family
        }
        family = [each for each in features if features[each] == features[own]]
        return family if len(family) > 1 else []

    def _leader(self, job: Job, family: Sequence[str], spawn: Spawn) -> str:
        tokens = self._preprocess(job, spawn).tokens
        return next(each for each in family if self._preprocess(job.with_value(CPU, each), spawn).tokens == tokens)

    def _preprocess(self, job: Job, spawn: Spawn) -> _Preprocessed:
        def run() -> _Preprocessed:
            depfile = self._scratch_path("tokens.d")
            argv = ["-E" if word in _ACTIONS else word for word in job.argv]
            command = job._replace(argv=argv, label="compare the targets' tokens")
            outcome = spawn(command.with_value("-o", "-").with_value("-dependency-file", depfile))
            said = reworded(outcome.stderr, processor, "any")
            if outcome.status or said is None or not stands_for_any_processor(outcome.stdout, processor):
                return _Preprocessed(processor, depfile)
            return _Preprocessed(digest(outcome.stdout) + digest(said), depfile)

        processor = job.value_of(CPU) or ""
        return self._preprocessed.get(_command_key(job) + processor, run)

    def _probe(self, job: Job, spawn: Spawn) -> str:
        """What clang says of a processor in the IR of an empty kernel, apart from its name."""
        processor = job.value_of(CPU) or ""
        options = [
            word for pair in pairwise(job.argv) if pair[0] in ("-triple", "-target-feature", CPU) for word in pair
        ]
        if (known := self._store.get(_KIND, key := key_of(tool_identity(job.argv[0]), options))) is None:
            write_chunks(source := self._scratch_path("probe.hip"), [_PROBE])
            command = [*job.argv[:2], *options, "-fcuda-is-device", "-emit-llvm", "-o", "-", "-x", "hip", "-"]
            outcome = spawn(Job(command, stdin=source, label="compare the targets' features"))
            if outcome.status:
                return processor
            self._store.put(_KIND, key, known := outcome.stdout.replace(encode(processor), b""))
        return digest(known) if b"+16-bit-insts" in known else processor  # from clang 23 on, it lists no features

    def _generate(self, job: Job, run: Callable[[Job], Outcome]) -> tuple[Outcome, str]:
        module = self._scratch_path("family.bc")
        job = job.with_value("-o", module).with_value("-dependency-file", self._scratch_path("unused.d"))
        return run(job._replace(label=f"compile for {job.value_of(CPU)}")), module

    def _score(self, job: Job) -> int:
        return int(self._store.get(_KIND, self._score_key(job)) or 0)

    def _keep_score(self, job: Job, has_paid: bool) -> None:
        if (score := 0 if has_paid else self._score(job) + 1) != self._score(job):
            self._store.put(_KIND, self._score_key(job), b"%d" % score)

    def _score_key(self, job: Job) -> str:
        processors = [each.value_of(CPU) for each in self._passes]
        return key_of(processors, (job.value_of(CPU) or "")[:-2], os.path.dirname(os.path.abspath(job.argv[-1])))


def _command_key(job: Job) -> str:
    """What is equal for the passes of a family: the command without its files, and the processor's generation."""
    processor = job.value_of(CPU) or ""
    common = without_own_libraries(job)[0].with_value(CPU, processor[:-2]).with_value("-o", "")
    own = ("-emit-", "-disable-llvm-passes", "-fcolor-diagnostics")
    return key_of([word for word in common.with_value("-dependency-file", "").argv if not word.startswith(own)])


def without_own_libraries(job: Job) -> tuple[Job, list[str]]:
    """The processor's library and those after it hold only constants, which a back end links as a front end would."""
    places = [place for place, word in enumerate(job.argv) if word == LINK]
    names = [os.path.basename(job.argv[place + 1]) for place in places]
    first = next((number for number, name in enumerate(names) if name.startswith("oclc_isa_version_")), len(names))
    late = places[first:] if all(name.startswith("oclc_") for name in names[first:]) else []
    kept = [word for place, word in enumerate(job.argv) if place not in late and place - 1 not in late]
    return job._replace(argv=kept), [job.argv[place + 1] for place in late]
