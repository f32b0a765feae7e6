"""One depfile for all passes over a source. In clang each pass overwrites it, and device-only headers are lost."""

import os
import re
from collections.abc import Callable, Sequence

from hipcc_py.bundler.output import write_atomically
from hipcc_py.linker.jobs import Job, Outcome, Spawn

from .plan import is_device_pass

_WORD = re.compile(rb"(?:\\[^\n]|[^\s\\])+")


def merge_depfiles(jobs: list[Job], scratch_path: Callable[[str], str]) -> list[Job]:
    """Send each pass's depfile to scratch, and add a job that writes their union."""
    passes = {number: path for number, job in enumerate(jobs) if (path := job.value_of("-dependency-file"))}
    if not passes:
        return jobs
    jobs, parts = list(jobs), []
    for number in sorted(passes, key=lambda number: is_device_pass(jobs[number])):  # the host's order leads
        parts.append(scratch_path("pass.d"))
        argv = list(jobs[number].argv)
        argv[len(argv) - argv[::-1].index("-dependency-file")] = parts[-1]
        jobs[number] = jobs[number]._replace(argv=argv, outputs=[*jobs[number].outputs, parts[-1]])
    destination = passes[max(passes)]
    after = [path for job in jobs for path in job.outputs]
    return [*jobs, Job(["hipcc-py", "(merge depfiles)", *parts, destination], after, [destination], perform=_merge)]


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
    """The first depfile, with what only the others list added to its rule and to its `-MP` rules."""
    halves: list[list[bytes]] = [re.split(rb"(?<!\\)\n", text + b"\n", maxsplit=1) for text in texts]
    rules, phony_rules = [half[0] for half in halves], [half[1] for half in halves]
    known = set(_WORD.findall(rules[0]))
    extra = dict.fromkeys(word for rule in rules[1:] for word in _WORD.findall(rule) if word not in known)
    added_phony = b"".join(word + b":\n" for word in extra) if b":" in b"".join(phony_rules) else b""
    return rules[0] + b"".join(b" \\\n  " + word for word in extra) + b"\n" + phony_rules[0][:-1] + added_phony
