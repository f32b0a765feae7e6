"""Runs the passes of one source with their shortcuts: precompiled headers, shared front ends, and back ends apart."""

import os
from collections.abc import Sequence
from functools import partial

from hipcc_py.bundler.base.temporary_folders import has_room
from hipcc_py.cache.store import Store
from hipcc_py.driver.options import settings
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Step
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from .back_end import BackEnd
from .families import Families
from .preambles.use import Preambles


class CachedPasses:
    def __init__(self, steps: Sequence[Step], precompile: str, tools: str | None, session: Session) -> None:
        # With no cache, a store that keeps nothing serves.
        store, precompile = (session.cache, precompile) if session.cache else (Store(os.devnull, limit=0), "off")
        runner, toolchain = session.runner, session.toolchain
        siblings = [Job(step.argv) for step in steps if step.is_pass]
        may_share = session.cache and toolchain.traits.splits_passes_faithfully
        families = Families(store, runner, siblings if may_share else [])
        self._preambles = Preambles(store, runner, toolchain, precompile, siblings, families.follows_another)
        self._back_end = BackEnd(store, session, families, steps, tools)
        self._timeline = runner.timeline
        self._scratch_path, self._checks_itself = runner.scratch_path, settings.checks_itself(session.line)

    def run(self, job: Job, spawn: Spawn) -> Outcome:
        if not has_room(self._scratch_path("")):  # one pass must not fill the folder that the others write to
            self._timeline.remark("the cache was not used, as the temporary folder is nearly full")
            return spawn(job)
        front_end = partial(self._preambles.run_pass, spawn=spawn)
        outcome = self._back_end.run_pass(job, front_end, spawn)
        if self._checks_itself and not outcome.status:
            from .self_check import held_to_plain_pass

            return held_to_plain_pass(job, outcome, front_end, spawn, self._scratch_path)
        return outcome
