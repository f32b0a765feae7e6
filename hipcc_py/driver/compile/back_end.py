"""Runs a pass as two jobs, and caches the second by the content of its IR.

An edit of a header, or of the other side's code, then costs the front end alone. Only the whole pass knows the
lines and pragmas that a diagnostic needs, so if a back end has anything to say, the pass is run again whole.
"""

import os
import re
import signal
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.cache.store import Store
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Kind, Step
from hipcc_py.linker.interface.cache_keys import digest, key_of, stamp, tool_identity
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn
from hipcc_py.linker.interface.llvm_options import is_plain_llvm_option

from .families import LINK, Families, without_own_libraries
from .passes.pass_line import Pass

KIND, _NOISY = "objects", "noisy"
_FRONT_END_ONLY = ("-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes")
_READ_BY_FRONT_END = (
    "-dependency-file",
    "-MT",
    "-mlink-builtin-bitcode",
    "-o",
    "-fcuda-include-gpubinary",
    "-foffload-include-binary",
)
_WRITES_OR_READS_MORE = re.compile(r"-(split-dwarf|opt-record|stack-usage|debug-info-kind|dwarf-debug|record-command)")
_FROM_BACK_END = re.compile(rb"\[-W(pass-failed|frame-larger-than|backend-plugin|attribute-warning|inline-asm)")
_KILLS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGHUP)  # no fault of the program
_MOST_SEARCHED = 20
HEAVY = 384 << 10  # bytes of bitcode, from which a back end takes several seconds


class FrontEnd(Protocol):
    def __call__(self, job: Job, *, leader: str = "") -> Outcome: ...


class BackEnd:
    """`tools` is the folder of the programs that cut a heavy pass into parts, if that may be done."""

    def __init__(
        self, store: Store, session: Session, families: Families, steps: Sequence[Step], tools: str | None
    ) -> None:
        self._store, self._session, self._families = store, session, families
        self._runner, self._traits = session.runner, session.toolchain.traits
        # With more targets there are more jobs anyway.
        self._heavy = HEAVY * sum(step.kind is Kind.DEVICE_PASS for step in steps)
        self._tools = tools

    def run_pass(self, job: Job, front_end: FrontEnd, spawn: Spawn) -> Outcome:
        def run_whole() -> Outcome:
            outcome = front_end(job, leader=self._families.leader_of(job, spawn))
            if not outcome.status and _FROM_BACK_END.search(outcome.stderr):
                self._store.put(_NOISY, source, b"")
            elif not outcome.status:
                self._store.remove(_NOISY, source)
            return outcome

        line = Pass(job, "/", self._traits)
        source = key_of(line.key, os.path.abspath(line.source))
        if not self._can_split(line):
            return front_end(job)
        if _silences_optimiser(line):
            return run_whole()
        # One that has become quiet may now be in parts, and its object must not depend on what we remember.
        outcome = run_whole() if self._store.get(_NOISY, source) is not None else None
        if outcome and (outcome.status or _FROM_BACK_END.search(outcome.stderr)):
            return outcome
        if (split := self._run_split(line, front_end, spawn)) is None:
            self._runner.timeline.remark("the back end has diagnostics, so its code is not cached")
        return split or run_whole()

    def _run_split(self, line: Pass, front_end: FrontEnd, spawn: Spawn) -> Outcome | None:
        """None if the back end has something to say."""
        job, output, module = line.job, line.job.value_of("-o") or "", self._runner.scratch_path("module.bc")
        argv = [word for each in job.argv for word in (_FRONT_END_ONLY if each == "-emit-obj" else [each])]
        first, libraries = without_own_libraries(job._replace(argv=argv).with_value("-o", module))
        outcome = self._families.run_front_end(first, front_end, spawn) or front_end(first)
        if outcome.status:
            return outcome

        command = _back_end_command(line) + [word for path in libraries for word in (LINK, path)]
        tools = self._tools if line.is_for_device and os.path.getsize(module) >= self._heavy else None
        key = key_of(tool_identity(command[0]), command, list(map(stamp, libraries)), digest(map_file(module)), tools)
        stored = self._store.get(KIND, key)
        self._runner.timeline.count("back ends", reused=stored is not None)
        if stored is not None:
            write_chunks(output, [stored])
            return outcome

        label = job.label.replace("compile", "generate code")
        second = Job([*command, "-o", output, "-x", "ir", module], label=label, ends_at_diagnostic=True)
        if tools:
            from .in_parts import generate_in_parts

        generated = generate_in_parts(second, tools, self._session, spawn) if tools else spawn(second)
        if generated == Outcome():
            self._store.put(KIND, key, map_file(output))
            return outcome
        return generated if -generated.status in _KILLS else None

    def _can_split(self, line: Pass) -> bool:
        if not ("-emit-obj" in line.own and self._traits.splits_passes_faithfully):
            return False
        options = (value for word, value in pairwise(line.shared) if word == "-mllvm")
        is_plain = not any(map(_WRITES_OR_READS_MORE.match, line.job.argv)) and all(map(is_plain_llvm_option, options))
        return is_plain and not line.obstacle(allow_debug=False)


def _silences_optimiser(line: Pass) -> bool:
    """Code that turns the optimiser's warnings off by a pragma has some, and a back end would give them.

    This is a guess, from the source and the headers beside it. A wrong one costs only time.
    """
    paths = [line.source]
    for path in paths:
        if re.search(rb"-Wpass-failed", text := map_file(path)):
            return True
        names = map(os.fsdecode, re.findall(rb'#include "([\w./+-]+)"', text))
        beside = (os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in names)
        paths += [each for each in dict.fromkeys(beside) if each not in paths and os.path.isfile(each)]
        del paths[_MOST_SEARCHED:]
    return False


def _back_end_command(line: Pass) -> list[str]:
    own, words = [], iter(line.own)
    for word in words:
        if word in _READ_BY_FRONT_END:
            next(words)
        elif not word.startswith(("-MP", "-sys-header-deps", "-module-file-deps", "-fcolor-diag", "-fembed-offload")):
            own.append(word)
    return [*line.shared, *own]
