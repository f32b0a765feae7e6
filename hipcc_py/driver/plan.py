"""Reading what `clang -###` prints, the exact jobs of a command line, as a graph."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from hipcc_py.linker.jobs import Job, Outcome

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMAND = re.compile(rf"^(?: \(in-process\)\n)?((?: {_STRING})+)\n", re.MULTILINE | re.DOTALL)
_DIAGNOSTIC = re.compile(r"^\S*: (?:\x1b\[[0-9;]*m)*(?:warning|note|remark|(?:fatal )?(error)): ", re.MULTILINE)
_BANNER_LINE = r"(?m)^(?:.*clang version \d|Target: |Thread model: |InstalledDir: |Found |Selected |Candidate ).*\n"
# Files that a pass writes on the side. Passes that share one take turns.
_SIDE_OUTPUTS = ("-serialize-diagnostic-file", "-opt-record-file", "-split-dwarf-output", "-stack-usage-file")


class Plan(NamedTuple):
    jobs: list[Job]
    banner: str  # clang's version and, under -v, the installations that it found
    diagnostics: str
    failed: bool


def read_plan(outcome: Outcome) -> Plan:
    text = os.fsdecode(outcome.stderr)
    commands = [_unquote(line) for line in _COMMAND.findall(text)]
    rest = _COMMAND.sub("", text)
    first = _DIAGNOSTIC.search(rest)
    banner, diagnostics = (rest[: first.start()], rest[first.start() :]) if first else (rest, "")
    # Errors in the options come before the banner, and clang 15 exits with 0 after any error.
    banner += "".join(re.findall(_BANNER_LINE, diagnostics))
    failed = bool(outcome.status) or any(_DIAGNOSTIC.findall(rest))
    return Plan(_link_up(commands), banner, re.sub(_BANNER_LINE, "", diagnostics), failed)


def is_frontend(job: Job) -> bool:
    return "-cc1" in job.argv[1:2]


def is_device_pass(job: Job) -> bool:
    return is_frontend(job) and "-fcuda-is-device" in job.argv


def final_outputs(jobs: Sequence[Job]) -> list[str]:
    """The files that the plan exists to make."""
    consumed = {path for job in jobs for path in job.inputs}
    return [path for job in jobs for path in _main_outputs(job) if path not in consumed and path != "-"]


def _unquote(line: str) -> list[str]:
    words = re.findall(_STRING, line, re.DOTALL)
    return [re.sub(r"(?s)\\(.)", r"\1", word[1:-1]) if "\\" in word else word[1:-1] for word in words]


def _main_outputs(job: Job) -> list[str]:
    return [*filter(None, [job.value_of("-o")]), *job.values_after("-output=")]


def _link_up(commands: list[list[str]]) -> list[Job]:
    """Give each job its inputs and outputs, which are the edges of the graph."""
    jobs: list[Job] = []
    written: list[str] = []
    barriers: list[str] = []
    for argv in commands:
        job = Job(argv)
        outputs = _main_outputs(job)
        mentioned = {*argv, *(word.partition("=")[2] for word in argv)} - set(outputs)
        understood = outputs and (argv[1].startswith("-cc1") or job.program.endswith("lld"))
        inputs = [path for path in written if path in mentioned or not (understood or is_frontend(job))]
        outputs += filter(None, map(job.value_of, _SIDE_OUTPUTS))
        jobs.append(job._replace(inputs=[*inputs, *barriers], outputs=outputs))
        if not outputs and not is_frontend(job):  # it may change any file, so every later job waits for it
            barriers.append(f"<after job {len(jobs)}>")
            jobs[-1] = jobs[-1]._replace(outputs=barriers[-1:])
        written += _main_outputs(job)
    return jobs
