"""Reads what `clang -###` prints, the exact commands of a call, into typed steps."""

import os
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hipcc_py.jobs.diagnostics import headline_of
from hipcc_py.linker.interface.jobs import Outcome

from .classic import read_classic_step
from .new_driver import read_new_driver_step
from .passes import read_pass
from .steps import File, Kind, Step, Use, Word, with_files

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMAND = re.compile(rf"^(?: \(in-process\)\n)?((?: {_STRING})+)\n", re.MULTILINE | re.DOTALL)
_BANNER_LINE = r"(?m)^(?:.*clang version \d|Target: |Thread model: |InstalledDir: |Found |Selected |Candidate ).*\n"
_READERS = (read_pass, read_new_driver_step, read_classic_step)


class Plan(NamedTuple):
    steps: list[Step]
    banner: str  # clang's version and, under -v, the installations that it found
    diagnostics: str
    failed: bool


def read_plan(outcome: Outcome) -> Plan:
    text = os.fsdecode(outcome.stderr)
    commands = [_unquote(line) for line in _COMMAND.findall(text)]
    lines = os.fsencode(_COMMAND.sub("", text)).splitlines(keepends=True)
    said = {number: headline for number, line in enumerate(lines) if (headline := headline_of(line))}
    first = min(said, default=len(lines))
    banner, diagnostics = os.fsdecode(b"".join(lines[:first])), os.fsdecode(b"".join(lines[first:]))
    # Errors in the options come before the banner, and clang 15 exits with 0 after any error.
    banner += "".join(re.findall(_BANNER_LINE, diagnostics))
    failed = bool(outcome.status) or any(each.severity == b"error" for each in said.values())
    return Plan(_read_steps(commands), banner, re.sub(_BANNER_LINE, "", diagnostics), failed)


def _unquote(line: str) -> list[str]:
    words = re.findall(_STRING, line, re.DOTALL)
    return [re.sub(r"(?s)\\(.)", r"\1", word[1:-1]) if "\\" in word else word[1:-1] for word in words]


def _read_steps(commands: Sequence[Sequence[str]]) -> list[Step]:
    steps: list[Step] = []
    written: set[str] = set()
    for argv in commands:
        known = next(filter(None, (read(argv) for read in _READERS)), None)
        step = known or Step(Kind.OTHER, with_files(argv, {"-o": Use.OUTPUT}))
        steps.append(step._replace(words=[_as_input(word, written) for word in step.words]) if written else step)
        written.update(path for path in step.outputs if path != "-")
    return steps


def _as_input(word: Word, written: Collection[str]) -> Word:
    """A command that names the output of an earlier one reads it."""
    if isinstance(word, File):
        return word
    if word in written:
        return File(Use.INPUT, word)
    option, equals, value = word.partition("=")
    return File(Use.INPUT, value, option + equals) if value in written else word
