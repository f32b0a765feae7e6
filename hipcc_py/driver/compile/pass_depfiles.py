"""Writes one depfile for all passes. In clang each pass overwrites it, and device-only headers are lost."""

import os
from collections.abc import Callable, Sequence

from hipcc_py.bundler.base.depfiles import Depfile, read_depfile, write_depfile
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.plan.steps import File, Kind, Step, Use, own_step
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn


def with_depfile_per_pass(steps: list[Step], source: str, line: CommandLine) -> list[Step]:
    """Mend clang's plan for `merge_depfiles`."""
    planned = next((path for step in steps for path in step.paths(Use.DEPFILE)), None)
    depfile = planned or line.value("-MF") or _default_depfile(source, line)
    steps = [_asking_for(step, depfile) if step.kind is Kind.DEVICE_PASS else step for step in steps]
    return _without_bundling(steps, line.has("-MF"))


def depfile_of(line: CommandLine) -> str | None:
    """The depfile that a compile of one source writes beside its object."""
    for word in reversed(line.words):
        if word.startswith(("-Wp,-MD,", "-Wp,-MMD,")):
            return word.split(",")[2]
    if not line.has("-MD", "-MMD") or len(line.sources) != 1:
        return None
    return line.value("-MF") or _default_depfile(line.sources[0].value, line)


def _default_depfile(source: str, line: CommandLine) -> str:
    if line.has("-M", "-MM"):
        return line.value("-o") or "-"
    return os.path.splitext(line.value("-o") or os.path.basename(source))[0] + ".d"


def _asking_for(step: Step, depfile: str) -> Step:
    """From clang 22, device passes are told the rule's target, but no longer to write it."""
    if step.files(Use.DEPFILE) or not step.has("-MT"):
        return step
    return step.with_options("-dependency-file", File(Use.DEPFILE, depfile))


def _without_bundling(steps: list[Step], is_named: bool) -> list[Step]:
    """Under `-M`, the classic driver bundles the passes' rules, which is no Makefile."""
    if steps and steps[-1].kind is Kind.BUNDLE and all(step.has("-Eonly") for step in steps[:-1]) and steps[:-1]:
        *passes, last, bundle = steps
        return [*passes, last if is_named else last.with_path(Use.DEPFILE, bundle.outputs[0])]
    return steps


def merge_depfiles(steps: list[Step], scratch_path: Callable[[str], str], stage: Callable[[str], str]) -> list[Step]:
    """Send each pass's depfile to scratch, and add a step that writes their union."""
    planned = [path for step in steps for path in step.paths(Use.DEPFILE)]
    if not planned:
        return steps
    steps = [step.with_path(Use.DEPFILE, scratch_path("pass.d")) if step.files(Use.DEPFILE) else step for step in steps]
    host_first = sorted(steps, key=lambda step: step.kind is Kind.DEVICE_PASS)
    parts = [path for step in host_first for path in step.paths(Use.DEPFILE)]
    return [*steps, own_step(Kind.OTHER, "merge depfiles", _merge, parts, stage(planned[-1]))]


def _merge(job: Job, _: Spawn) -> Outcome:
    *parts, destination = job.argv[2:]
    texts = []
    for part in filter(os.path.exists, parts):
        with open(part, "rb") as file:
            texts.append(file.read())
    if not texts:
        return Outcome()
    if destination == "-":
        return Outcome(stdout=union(texts))
    write_chunks(destination, [union(texts)])
    return Outcome()


def union(texts: Sequence[bytes]) -> bytes:
    depfiles = list(map(read_depfile, texts))
    prerequisites = [name for each in depfiles for name in each.prerequisites]
    phony = [name for each in depfiles for name in each.phony]
    return write_depfile(Depfile(depfiles[0].targets, prerequisites, phony))
