"""Runs a pass with the best precompiled header that there is, so that nothing but its time shows the difference."""

from collections.abc import Iterable, Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.precompiled_header import retargeted
from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.driver.compile.passes.cc1_options import Precompiling
from hipcc_py.driver.compile.passes.context import Context
from hipcc_py.driver.compile.passes.families import reworded
from hipcc_py.driver.compile.passes.include_graph import add_to_include_graph, read_include_graph
from hipcc_py.linker.interface.jobs import Declined, Outcome, Spawn

from . import restore
from .choice import Choice, Chooser
from .losses import lost_errors
from .precompiled import KIND, SOURCE
from .suggestion import heaviest_include


class PrecompiledHeaders:
    """It serves all `passes` of one source."""

    def __init__(self, passes: Sequence[Cc1], store: Store, context: Context) -> None:
        self._store, self._context = store, context
        self._chooser = Chooser(passes, store, context)

    def run(self, cc1: Cc1, leader: Cc1, leaders: Iterable[Cc1], spawn: Spawn) -> Outcome | Declined:
        """`leader` has this pass's tokens and features, so its precompiled header serves."""
        try:
            choice = self._obstacle(cc1) or self._chooser.choose(leader, leaders, spawn)
            result = choice if isinstance(choice, Declined) else self._run_with(choice, cc1, leader, spawn)
        except (OSError, Error) as error:  # the plain pass meets any real trouble too, and explains it
            result = Declined(str(error))
        self._context.tally("precompiled headers", reused=isinstance(result, Outcome))
        return result

    def _obstacle(self, cc1: Cc1) -> Declined | None:
        is_vouched_for, traits = self._context.settings.is_vouched_for, self._context.traits
        if not cc1.reads_hip:
            return Declined("the pass does not read HIP with clang's headers")
        if not is_vouched_for and not (traits.precompiles_faithfully and lost_errors.can_show_ir(cc1, self._context)):
            return Declined("this clang is not known to give the same result with one here")
        for each in cc1.arguments:
            rule = each.option.precompiling
            if rule is Precompiling.FORBIDDEN or (rule is Precompiling.IF_VOUCHED and not is_vouched_for):
                return Declined(f"with {' '.join(each.words)} the result would differ")
        return None

    def _run_with(self, choice: Choice, cc1: Cc1, leader: Cc1, spawn: Spawn) -> Outcome | Declined:
        header, preamble = choice.header, choice.preamble
        dumps = self._context.scratch_path("")
        command = self._command(choice, cc1, leader)
        if not cc1.is_front_end:
            command = lost_errors.showing_unoptimised(command, header.watched, preamble.is_listed, dumps, self._context)
        outcome = spawn(command.job())
        if outcome.is_mishap:
            return outcome
        if not preamble.is_listed and (suspects := lost_errors.generated(header.watched, cc1, outcome)):
            return self._try_plainly(cc1, choice, suspects, spawn)
        if outcome.status:
            return Declined("the pass failed")
        is_judged = preamble.is_listed and lost_errors.can_show_ir(cc1, self._context)
        if is_judged and (symbol := lost_errors.reach_for_other_side(cc1, dumps, header.mentions)):
            return Declined(f"the use of {symbol} may be an error that clang does not save")

        includes = read_include_graph(command.value("-dependency-dot"))
        stderr = restore.restore_diagnostics(outcome.stderr, preamble, header, cc1.source)
        if stderr and leader.processor != cc1.processor:
            stderr = reworded(stderr, leader, cc1.processor_as_spelt)
        if stderr is None:
            return Declined("a diagnostic would be worded otherwise")
        if not all(includes.has(each.path) for each in preamble.outer_headers):
            return Declined("clang read other headers than expected")
        if restore.shows_precompiling(cc1, header, self._context.settings):
            return Declined("the object would record where inline assembly or a header stands")
        restore.restore_depfile(cc1, header)
        add_to_include_graph(command.value("-dependency-dot"), header.snapshot.files)
        timeline = self._context.runner.timeline
        timeline.remark(f"{preamble.title} was precompiled")
        wants_advice = timeline.is_wanted and not (cc1.is_for_device or self._context.settings.is_vouched_for)
        if wants_advice and (best := heaviest_include(includes, header, cc1, self._context.settings.hip_path)):
            timeline.remark(f"naming {best} with --hipcc-precompile would gain most")
        return outcome._replace(stderr=stderr)

    def _command(self, choice: Choice, cc1: Cc1, leader: Cc1) -> Cc1:
        scratch_path, preamble = self._context.scratch_path, choice.preamble
        image = self._store.path(KIND, choice.header.file_name)
        if leader.processor != cc1.processor:
            chunks = retargeted(map_file(image), leader.processor_as_spelt, cc1.processor_as_spelt)
            write_chunks(image := scratch_path("family.pch"), chunks)
        command = cc1.without("-include").plus("-include-pch", image)
        if reminder := choice.header.reminder + choice.lambdas:
            write_chunks(path := scratch_path(f"uses-{SOURCE}"), [b"#pragma clang system_header\n", reminder])
            command = command.plus("-include", path)
        for path in cc1.values("-include")[len(preamble.forced) :]:
            command = command.plus("-include", path)
        if preamble.skip:
            command = command.plus(f"-preamble-bytes={preamble.skip},1")
        return command if cc1.has("-dependency-dot") else command.plus("-dependency-dot", scratch_path("includes.dot"))

    def _try_plainly(self, cc1: Cc1, choice: Choice, suspects: set[str], spawn: Spawn) -> Outcome:
        """If the plain pass succeeds, these functions hold no error, and are watched no longer."""
        self._context.noted("parsed again", Declined(f"{min(suspects)} may hold an error that clang does not save"))
        if not (plain := spawn(cc1.job())).status:
            watched = tuple(name for name in choice.header.watched if name not in suspects)
            choice.header._replace(watched=watched).save(self._store)
        return plain
