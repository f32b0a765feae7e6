"""Runs jobs on other machines, through the command in HIPCC_PY_LAUNCHER."""

import os
import re
from collections.abc import Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.elf.elf import Elf
from hipcc_py.console import environment
from hipcc_py.linker.interface import response_files
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

_LONGEST_COMMAND = 16_000  # a launcher has to carry it, and may go through a shell


def launched(job: Job, launcher: Sequence[str]) -> Job:
    """The job behind the launcher. It fails if the launcher does, or if its output does not show up here."""

    def perform(job: Job, spawn: Spawn) -> Outcome:
        argv = list(job.argv)
        if sum(map(len, argv)) > _LONGEST_COMMAND:
            argv = response_files.shortened(argv, f"{job.outputs[0]}.arguments")
        anywhere = [("TMPDIR", environment.text("TMPDIR") or "/tmp")]  # our own folder is on this machine alone
        try:
            outcome = spawn(job._replace(argv=[*launcher, *argv], environment=anywhere))
        except Error as error:
            return Outcome(127, stderr=str(error).partition(";")[0].encode(errors="surrogateescape"))
        if outcome.status:
            return outcome
        os.listdir(os.path.dirname(job.outputs[0]))  # makes NFS forget that the file was not there
        if not all(map(_is_whole, job.outputs)):
            return Outcome(1, stderr=b"its output did not arrive whole; is the cache folder shared?")
        return Outcome(stderr=_said_by_the_linker(outcome.stderr))

    return job._replace(perform=perform)


def _is_whole(path: str) -> bool:
    try:
        Elf(map_file(path)).require_whole()
    except Error:
        return False
    return True


def _said_by_the_linker(stderr: bytes) -> bytes:
    """Without the launcher's own notices, such as of waiting in a queue."""
    first = re.search(rb"^(\S*lld: |warning: |remark: )", stderr, re.MULTILINE)
    return stderr[first.start() :] if first else b""
