"""Runs one pass of a source, with each shortcut that is known to change nothing but the time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hipcc_py.jobs.once import Once
from hipcc_py.linker.interface.jobs import Declined, Outcome, Spawn

from .passes import back_end, remote
from .passes.cc1 import Cc1
from .passes.context import Context
from .passes.families import Families
from .passes.results import Results

if TYPE_CHECKING:
    from .pch.use import PrecompiledHeaders


class Pipeline:
    """It serves all `passes` of one source, which may run at the same time."""

    def __init__(self, passes: Sequence[Cc1], context: Context) -> None:
        self.passes, self._context, self._noted = passes, context, context.noted
        self._results = Results(context)
        self._families = Families([each for each in passes if back_end.may_be_shared(each, context)], context)
        self._headers: Once[PrecompiledHeaders] = Once()
        self._shared_modules = Once[tuple[Outcome, str]]()

    def run_pass(self, cc1: Cc1, spawn: Spawn) -> Outcome:
        if obstacle := cc1.obstacle:
            self._noted("no shortcut", Declined(obstacle))
            return spawn(cc1.job())
        if earlier := self._noted("no earlier result", self._results.find(cc1, spawn)):
            return earlier
        if launched := self._noted("not launched", remote.run_pass(cc1, self.passes, self._context, spawn)):
            return launched
        outcome = self._noted("not split", self._split(cc1, spawn)) or self.parse(cc1, spawn)
        self._noted("result not kept", self._results.keep(cc1, outcome, spawn))
        return outcome

    def _split(self, cc1: Cc1, spawn: Spawn) -> Outcome | Declined | None:
        """The front end, and then the back end."""
        if obstacle := back_end.obstacle(cc1, self._families.has_relatives(cc1, spawn), self._context):
            return obstacle
        module = self._context.scratch_path("module.bc")
        shared = self._noted("no shared front end", self._front_end_of_family(cc1, module, spawn))
        parsed = shared or self.parse(cc1.front_end(module), spawn)
        if parsed.status:
            return parsed
        return back_end.run(cc1.back_end(module), self._context, spawn) or parsed

    def _front_end_of_family(self, cc1: Cc1, module: str, spawn: Spawn) -> Outcome | Declined | None:
        def run_leader() -> tuple[Outcome, str]:
            front_end = leader.front_end("family.bc").with_outputs(self._context.scratch_path)
            return self.parse(front_end, spawn), front_end.output

        if not self._families.has_relatives(cc1, spawn):
            return None
        leader = self._families.leader_of(cc1, spawn)
        return self._families.adopt(cc1, module, *self._shared_modules.get(leader.processor, run_leader), spawn)

    def parse(self, cc1: Cc1, spawn: Spawn) -> Outcome:
        """Run a whole pass or a front end, with a precompiled header if one serves."""
        if (store := self._context.store) is None or self._context.settings.precompile == "off":
            return spawn(cc1.job())
        from .pch.use import PrecompiledHeaders  # a call whose passes are cached or launched starts sooner without it

        headers = self._headers.get("all", lambda: PrecompiledHeaders(self.passes, store, self._context))
        leader, leaders = self._families.leader_of(cc1, spawn), self._families.leaders(self.passes, spawn)
        return self._noted("no precompiled header", headers.run(cc1, leader, leaders, spawn)) or spawn(cc1.job())
