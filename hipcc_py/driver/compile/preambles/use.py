"""Runs a pass with the best precompiled header that there is, so that nothing but its time shows the difference."""

import re
from collections.abc import Iterable, Sequence

from hipcc_py.bundler.base.binary import encode, map_file
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.pass_line import CPU, Pass
from hipcc_py.driver.compile.passes.token_streams import reworded
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn
from hipcc_py.toolchain.installation import Toolchain

from . import demand, restore
from .choice import Chooser
from .include_graph import IncludeGraph
from .library import Choice, IsSpared
from .losses import lost_errors
from .precompiled import KIND, SOURCE, PrecompiledHeader


class _Unfit(Exception):
    """Why only a plain pass gives the right result."""

    def __init__(self, reason: str, suspects: Iterable[str] = ()) -> None:
        super().__init__(reason)
        self.suspects = set(suspects)  # the watched functions that the pass generated


class Preambles:
    """`mode` is "toolchain", "auto", "off", or the header that the passes include last. `siblings` are all passes."""

    def __init__(
        self,
        store: Store,
        runner: Runner,
        toolchain: Toolchain,
        mode: str,
        siblings: Sequence[Job],
        is_spared: IsSpared,
    ) -> None:
        self._store, self._scratch_path, self._timeline = store, runner.scratch_path, runner.timeline
        self._toolchain, self._mode = toolchain, mode
        self._is_vouched_for = mode != "toolchain"
        self._chooser = Chooser(store, runner, mode, list(map(self._read, siblings)), is_spared)

    def run_pass(self, job: Job, spawn: Spawn, leader: str = "") -> Outcome:
        """`leader` is a processor with the same tokens and features, whose precompiled header therefore serves."""
        if self._mode == "off" or not (self._is_vouched_for or self._toolchain.traits.precompiles_faithfully):
            return spawn(job)
        each_pass = self._read(job)
        choice, outcome, suspects = None, None, set[str]()
        try:
            if obstacle := each_pass.obstacle(allow_debug=self._is_vouched_for):
                raise _Unfit(obstacle)
            model = self._read(job.with_value(CPU, leader)) if leader else each_pass
            if choice := self._chooser.choose(model, spawn):
                outcome = self._run_with(choice, each_pass, model.processor, spawn)
        except (_Unfit, OSError, Error) as reason:  # the plain pass meets any real trouble too, and explains it
            self._timeline.remark(f"headers were parsed anew, as {reason}")
            suspects = reason.suspects if isinstance(reason, _Unfit) else set()
        self._timeline.count("passes", reused=outcome is not None)
        if outcome is not None:
            return outcome
        plain = spawn(job)
        if choice and suspects and not plain.status:  # so these functions hold no error
            header = choice.header
            header._replace(watched=tuple(name for name in header.watched if name not in suspects)).save(self._store)
        return plain

    def _read(self, job: Job) -> Pass:
        return Pass(job, self._toolchain.hip_path, self._toolchain.traits)

    def _run_with(self, choice: Choice, each_pass: Pass, made_for: str, spawn: Spawn) -> Outcome:
        job, header, preamble, dot = each_pass.job, choice.header, choice.preamble, self._scratch_path("includes.dot")
        argv = [*each_pass.shared, *each_pass.own, "-include-pch", self._image(header, made_for, each_pass)]
        if reminder := header.reminder + choice.lambdas:
            write_chunks(path := self._scratch_path(f"uses-{SOURCE}"), [b"#pragma clang system_header\n", reminder])
            argv += ["-include", path]
        argv += [word for path in each_pass.forced[len(preamble.forced) :] for word in ("-include", path)]
        argv += [f"-preamble-bytes={preamble.skip},1"] if preamble.skip else []
        argv += [
            *lost_errors.watching(() if each_pass.is_front_end_only else choice.watched),
            "-dependency-dot",
            dot,
            *job.argv[-3:],
        ]
        outcome = spawn(job._replace(argv=argv))
        if outcome.status < 0 and not outcome.stderr:
            return outcome  # killed, and not by its own fault
        self._refuse_watched(choice, each_pass, outcome)
        if outcome.status:
            raise _Unfit("the pass failed")

        with open(dot, errors="surrogateescape") as graph, open(job.value_of("-o") or "", "rb") as file:
            includes, output = IncludeGraph(graph.read()), file.read()
        stderr = restore.restore_diagnostics(outcome.stderr, preamble, header, each_pass)
        if stderr and made_for != each_pass.processor:
            stderr = reworded(stderr, made_for, each_pass.processor)
        if stderr is None:
            raise _Unfit("a diagnostic would be worded otherwise")
        if not all(map(includes.has, choice.expected)):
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
        for key, longer in choice.longer.items():
            among = None if self._is_vouched_for else each_pass.toolchain
            if share := demand.parsed_share(longer, header, includes, among):
                demand.credit(key, header, share, self._store)
        return outcome._replace(stderr=stderr)

    def _image(self, header: PrecompiledHeader, made_for: str, each_pass: Pass) -> str:
        path = self._store.path(KIND, header.file_name)
        if made_for == each_pass.processor:
            return path
        from hipcc_py.bundler.llvm.precompiled_header import retargeted

        write_chunks(
            copy := self._scratch_path("family.pch"), retargeted(map_file(path), made_for, each_pass.processor)
        )
        return copy

    def _refuse_watched(self, choice: Choice, each_pass: Pass, outcome: Outcome) -> None:
        generated, moved = lost_errors.generated(outcome.stderr), set[str]()
        if not outcome.status:
            output = map_file(each_pass.job.value_of("-o") or "")
            if each_pass.is_front_end_only:
                generated = bitcode.names_among(output, choice.watched)
            else:  # variables are not printed
                moved = {name for name in choice.moved if re.search(re.escape(encode(name)), output)}
        if moved := moved | generated.intersection(choice.moved):
            self._chooser.hoister.give_up(each_pass)
            raise _Unfit(f"{min(moved)} could come out in another place")
        if generated:
            raise _Unfit(f"{min(generated)} may hold an error that clang does not save", generated)

    def _suggest_header(self, includes: IncludeGraph, header: PrecompiledHeader, each_pass: Pass) -> None:
        if not each_pass.is_for_device and (best := demand.heaviest_include(includes, header, each_pass)):
            self._timeline.remark(f"naming {best} with --hipcc-precompile would gain most")
