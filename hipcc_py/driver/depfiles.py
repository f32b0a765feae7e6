"""One depfile for all passes over a source. In clang each pass overwrites it, and device-only headers are lost."""

import os
from collections.abc import Callable, Sequence

from hipcc_py.bundler.output import write_atomically
from hipcc_py.linker.jobs import Job, Outcome, Spawn

from .depfile_format import Depfile, read_depfile, write_depfile
from .plan import is_device_pass, is_frontend


def without_bundling(jobs: list[Job]) -> list[Job]:
    """Under `-M`, clang bundles the passes' rules, which is no Makefile. Leave the passes, for `merge_depfiles`."""
    passes = [job for job in jobs if is_frontend(job)]
    if not passes or not all("-Eonly" in job.argv for job in passes):
        return jobs
    is_named = len({job.value_of("-dependency-file") for job in passes}) == 1  # by -MF
    if not is_named and (bundled := jobs[-1].values_after("-output=")):
        passes[-1] = passes[-1]._replace(argv=_with_depfile(passes[-1], bundled[0]))
    return [job._replace(inputs=[]) for job in passes]


def merge_depfiles(jobs: list[Job], scratch_path: Callable[[str], str]) -> list[Job]:
    """Send each pass's depfile to scratch, and add a job that writes their union."""
    passes = {number: path for number, job in enumerate(jobs) if (path := job.value_of("-dependency-file"))}
    if not passes:
        return jobs
    jobs, parts = list(jobs), []
    for number in sorted(passes, key=lambda number: is_device_pass(jobs[number])):
        parts.append(scratch_path("pass.d"))
        argv = _with_depfile(jobs[number], parts[-1])
        jobs[number] = jobs[number]._replace(argv=argv, outputs=[*jobs[number].outputs, parts[-1]])
    destination = passes[max(passes)]
    after = [path for job in jobs for path in job.outputs]
    return [*jobs, Job(["hipcc-py", "(merge depfiles)", *parts, destination], after, [destination], perform=_merge)]


def _with_depfile(job: Job, path: str) -> list[str]:
    argv = list(job.argv)
    argv[len(argv) - argv[::-1].index("-dependency-file")] = path
    return argv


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
    write_atomically(destination, [union(texts)])
    return Outcome()


def union(texts: Sequence[bytes]) -> bytes:
    depfiles = list(map(read_depfile, texts))
    prerequisites = [name for each in depfiles for name in each.prerequisites]
    phony = [name for each in depfiles for name in each.phony]
    return write_depfile(Depfile(depfiles[0].targets, prerequisites, phony))
