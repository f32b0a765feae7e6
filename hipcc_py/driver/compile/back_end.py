"""Runs a pass as two jobs, and caches the second by the content of its IR.

An edit of a header, or of the other side's code, then costs the front end alone. Only the whole pass knows the
lines and pragmas that a diagnostic needs, so if a back end has anything to say, the pass is run again whole.
"""

import os
import re
from collections.abc import Callable
from itertools import pairwise

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.cache.store import Store
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.cache_keys import digest, key_of, stamp, tool_identity
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn
from hipcc_py.linker.interface.llvm_options import is_plain_llvm_option
from hipcc_py.toolchain.clang_traits import ClangTraits

from .families import LINK, Families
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


class BackEnd:
    def __init__(self, store: Store, runner: Runner, traits: ClangTraits, families: Families) -> None:
        self._store, self._runner, self._traits, self._families = store, runner, traits, families

    def run_pass(self, job: Job, front_end: Callable[[Job], Outcome], spawn: Spawn) -> Outcome:
        line, output = Pass(job, "/", self._traits), job.value_of("-o") or ""
        source = key_of(line.key, os.path.abspath(line.source))
        if not self._can_split(line) or self._store.get(_NOISY, source) is not None:
            return front_end(job)
        module = self._runner.scratch_path("module.bc")
        argv = [word for each in job.argv for word in (_FRONT_END_ONLY if each == "-emit-obj" else [each])]
        first = job._replace(argv=argv).with_value("-o", module)
        outcome, libraries = self._families.run_front_end(first, front_end, spawn) or (front_end(first), [])
        if outcome.status:
            return outcome
        command = _back_end_command(line) + [word for path in libraries for word in (LINK, path)]
        key = key_of(tool_identity(command[0]), command, list(map(stamp, libraries)), digest(map_file(module)))
        stored = self._store.get(KIND, key)
        self._runner.timeline.count("back ends", reused=stored is not None)
        if stored is not None:
            write_chunks(output, [stored])
            return outcome
        label = job.label.replace("compile", "generate code")
        generated = spawn(Job([*command, "-o", output, "-x", "ir", module], label=label))
        if generated == Outcome():
            self._store.put(KIND, key, map_file(output))
            return outcome
        if generated.status < 0 and not generated.stderr:
            return generated  # killed, and not by its own fault
        self._runner.timeline.remark("the back end has diagnostics, so its code is not cached")
        outcome = front_end(job)
        if not outcome.status:
            self._store.put(_NOISY, source, b"")
        return outcome

    def _can_split(self, line: Pass) -> bool:
        if not ("-emit-obj" in line.own and self._traits.splits_passes_faithfully):
            return False
        options = (value for word, value in pairwise(line.shared) if word == "-mllvm")
        is_plain = not any(map(_WRITES_OR_READS_MORE.match, line.job.argv)) and all(map(is_plain_llvm_option, options))
        # A source that silences the optimiser's warnings by a pragma has some, and the back end would give them.
        return (
            is_plain
            and not line.obstacle(allow_debug=False)
            and not re.search(rb"-Wpass-failed", map_file(line.source))
        )


def _back_end_command(line: Pass) -> list[str]:
    own, words = [], iter(line.own)
    for word in words:
        if word in _READ_BY_FRONT_END:
            next(words)
        elif not word.startswith(("-MP", "-sys-header-deps", "-module-file-deps", "-fcolor-diag", "-fembed-offload")):
            own.append(word)
    return [*line.shared, *own]
