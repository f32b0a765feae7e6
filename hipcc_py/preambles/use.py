"""Running a pass with the best preamble that there is, so that nothing but its time shows the difference."""

import os
from collections.abc import Callable

from hipcc_py.bundler.errors import Error
from hipcc_py.cache.store import Store
from hipcc_py.jobs.timeline import Timeline
from hipcc_py.linker.fingerprints import key_of
from hipcc_py.linker.jobs import Job, Outcome, Spawn

from . import aftermath, demand
from .include_graph import IncludeGraph
from .openings import Opening, find_openings
from .passes import Pass
from .preamble import KIND, Preamble, key_for, load, source_name

_VETTED = "vetted"


class Preambles:
    def __init__(self, store: Store, scratch_path: Callable[[str], str], timeline: Timeline) -> None:
        self._store, self._scratch_path, self._timeline = store, scratch_path, timeline

    def speed_up(self, job: Job) -> Job:
        return job._replace(perform=self._perform) if job.perform is None and Pass(job).is_suitable else job

    def _perform(self, job: Job, spawn: Spawn) -> Outcome:
        each_pass, outcome = Pass(job), None
        suspects: list[str] = []
        try:
            openings = {key_for(each, each_pass, self._store): each for each in find_openings(each_pass)}
            if preamble := self._choose(openings, each_pass, spawn):
                outcome = self._run_with(preamble, openings, each_pass, spawn, suspects)
        except (OSError, Error):
            pass  # the plain pass meets the same trouble, if it is real, and explains it
        self._timeline.count("passes", reused=outcome is not None)
        if outcome is not None:
            return outcome
        plain = spawn(job)
        for key in () if plain.status else suspects:
            self._store.put(_VETTED, key, b"")
        return plain

    def _choose(self, openings: dict[str, Opening], each_pass: Pass, spawn: Spawn) -> Preamble | None:
        """The longest preamble that fits, after making a longer one if that is due."""
        base, unbuilt = None, []
        for key, opening in reversed(openings.items()):
            if (found := self._load(key, opening)) is None:
                unbuilt.append(key)
            elif _fits(found, opening, each_pass):
                base = found
                break
        # A project's own headers change often, so the first preamble leaves them out.
        wanted = [key for key in unbuilt if base or openings[key].is_standard]
        due = next((key for key in wanted if demand.is_due(key, base, self._store)), None)
        if due is None:
            for key in () if base else wanted:
                demand.note_sighting(key, self._store)
            return base
        with self._store.lock(due):
            if (made := self._load(due, openings[due])) is None:
                from .build import build

                made = build(due, openings[due], each_pass, self._store, spawn, self._scratch_path)
                demand.reset(due, base, self._store)
        return made if made and _fits(made, openings[due], each_pass) else base

    def _load(self, key: str, opening: Opening) -> Preamble | None:
        preamble = load(key, self._store)
        if preamble is None:
            return None
        if preamble.snapshot.still_holds() and (preamble.refusal or preamble.is_intact(opening, self._store)):
            return preamble
        self._store.remove(KIND, key)
        self._store.remove(KIND, preamble.file_name)
        return None

    def _run_with(
        self, preamble: Preamble, openings: dict[str, Opening], each_pass: Pass, spawn: Spawn, suspects: list[str]
    ) -> Outcome | None:
        """The pass's outcome, or None if only a plain pass gives the right one."""
        job, opening, store = each_pass.job, openings[preamble.key], self._store
        dot = self._scratch_path("includes.dot")
        argv = [*each_pass.shared, *each_pass.own, "-include-pch", store.path(KIND, preamble.file_name)]
        argv += [word for header in each_pass.forced[len(opening.forced) :] for word in ("-include", header)]
        argv += [f"-preamble-bytes={opening.skip},1"] if opening.skip else []
        outcome = spawn(job._replace(argv=[*argv, "-dependency-dot", dot, *job.argv[-3:]]))
        if outcome.status:
            return outcome if outcome.status < 0 and not outcome.stderr else None  # killed, and not by its own fault

        with open(dot, errors="surrogateescape") as graph, open(job.value_of("-o") or "", "rb") as file:
            includes, output = IncludeGraph(graph.read()), file.read()
        source = store.path(KIND, source_name(preamble.key))
        stderr = aftermath.restore_diagnostics(outcome.stderr, source, opening, preamble, each_pass)
        unsure = (key_of(preamble.file_name, name) for name in aftermath.suspect_symbols(output, each_pass, preamble))
        suspects += [key for key in unsure if store.get(_VETTED, key) is None]
        saw_veils = all(includes.has(veil.path) for veil in opening.veils)
        if stderr is None or suspects or not saw_veils or aftermath.holds_respelt_path(output, preamble):
            return None

        if depfile := job.value_of("-dependency-file"):
            aftermath.restore_depfile(depfile, source, preamble, each_pass)
        for key in list(openings)[list(openings).index(preamble.key) + 1 :]:
            demand.note_parse(key, openings[key], preamble, includes, store)
        return outcome._replace(stderr=stderr)


def _fits(preamble: Preamble, opening: Opening, each_pass: Pass) -> bool:
    if preamble.refusal or (each_pass.records_paths and preamble.respelt):
        return False
    # A header that is looked through must not have been read before, and nothing before it may care for its guard.
    inside = set(map(os.path.basename, preamble.snapshot.files)) if opening.veils else set()
    guards = [veil.guard for veil in opening.veils if veil.guard]
    return (
        not any(os.path.basename(veil.path) in inside and _is_among(veil.path, preamble) for veil in opening.veils)
        and not any(preamble.mentions(guard) or any(guard in word for word in each_pass.shared) for guard in guards)
        and len(set(guards)) == len(guards)
    )


def _is_among(path: str, preamble: Preamble) -> bool:
    return any(os.path.samefile(path, other) for other in preamble.snapshot.files)
