"""One depfile for all passes over a source. In clang each pass overwrites it, and device-only headers are lost."""

import os
from collections.abc import Callable, Sequence

from hipcc_py.bundler.output import write_chunks
from hipcc_py.linker.jobs import Job, Outcome, Spawn

from .command_line import CommandLine
from .depfile_format import Depfile, read_depfile, write_depfile
from .plan import is_device_pass, is_frontend


def with_depfile_per_pass(jobs: list[Job], source: str, line: CommandLine) -> list[Job]:
    """Mend clang's plan for `merge_depfiles`."""
    planned = next(filter(None, (job.value_of("-dependency-file") for job in jobs)), None)
    depfile = planned or line.value("-MF") or _default_depfile(source, line)
    jobs = [_asking_for(job, depfile) if is_device_pass(job) else job for job in jobs]
    return _without_bundling(jobs, line.has("-MF"))


def _default_depfile(source: str, line: CommandLine) -> str:
    if line.has("-M", "-MM"):
        return line.value("-o") or "-"
    return os.path.splitext(line.value("-o") or os.path.basename(source))[0] + ".d"


def _asking_for(job: Job, depfile: str) -> Job:
    """Clang 22 tells device passes the rule's target, but no longer to write it."""
    if "-dependency-file" in job.argv or "-MT" not in job.argv:
        return job
    return job._replace(argv=[*job.argv[:2], "-dependency-file", depfile, *job.argv[2:]])


def _without_bundling(jobs: list[Job], is_named: bool) -> list[Job]:
    """Under `-M`, clang bundles the passes' rules, which is no Makefile."""
    passes = [job for job in jobs if is_frontend(job)]
    if not passes or not all("-Eonly" in job.argv for job in passes):
        return jobs
    if not is_named and (bundled := jobs[-1].values_after("-output=")):
        passes[-1] = passes[-1]._replace(argv=_with_depfile(passes[-1], bundled[0]))
    return [job._replace(inputs=[]) for job in passes]


def merge_depfiles(jobs: list[Job], scratch_path: Callable[[str], str], stage: Callable[[str], str]) -> list[Job]:
    """Send each pass's depfile to scratch, and add a job that writes their union."""
    passes = {number: path for number, job in enumerate(jobs) if (path := job.value_of("-dependency-file"))}
    if not passes:
        return jobs
    jobs, parts = list(jobs), []
    for number in sorted(passes, key=lambda number: is_device_pass(jobs[number])):
        parts.append(scratch_path("pass.d"))
        argv = _with_depfile(jobs[number], parts[-1])
        jobs[number] = jobs[number]._replace(argv=argv, outputs=[*jobs[number].outputs, parts[-1]])
    destination = stage(passes[max(passes)])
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
    write_chunks(destination, [union(texts)])
    return Outcome()


def union(texts: Sequence[bytes]) -> bytes:
    depfiles = list(map(read_depfile, texts))
    prerequisites = [name for each in depfiles for name in each.prerequisites]
    phony = [name for each in depfiles for name in each.phony]
    return write_depfile(Depfile(depfiles[0].targets, prerequisites, phony))
