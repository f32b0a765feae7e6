"""Runs jobs on other machines, through the command in HIPCC_PY_LAUNCHER.

The launcher starts `worker.py`, which reads a request from a file in the cache folder and writes its reply beside it.
So a launcher need not carry long commands or output, and what it prints itself is never taken for a compiler's word.
"""

import marshal
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.base.temporary_folders import has_room
from hipcc_py.cache.digests import Digests
from hipcc_py.cache.own_version import PACKAGE, own_version
from hipcc_py.cache.store import Store
from hipcc_py.console import environment, signals
from hipcc_py.linker.interface.cache_keys import digest
from hipcc_py.linker.interface.jobs import Declined, Job, Outcome, Spawn

from .runner import Runner

_VARIABLE = "HIPCC_PY_LAUNCHER"


class Reply(NamedTuple):
    outcome: Outcome = Outcome()
    outputs: dict[str, str] = {}  # the digest of each file that the job wrote  # noqa: RUF012
    snapshot: tuple[Any, ...] = ()  # of the files that a pass read
    refusal: str = ""  # why the job must run on the machine that asked
    is_fault: bool = False  # whether that is the node's fault, and not the job's nature

    def pack(self) -> bytes:
        return marshal.dumps((tuple(self.outcome), *self[1:]))


def identity(program: str, digests: Digests) -> str:
    """What must be the same on a node."""
    return f"{own_version()} {digests.of_tool(program)}"


def open_launcher(
    runner: Runner, store: Store | None, digests: Digests, warn: Callable[[str], None]
) -> "Launcher | None":
    if not (words := environment.words(_VARIABLE)):
        return None
    with suppress(OSError, Error):
        if store and has_room(parent := store.make_folder_of("work")):
            return Launcher(words, runner.scratch.add_folder_in(parent), runner, store, digests, warn)
    needs = "a writable cache folder with room, which all machines share (HIPCC_PY_CACHE)"
    warn(f"{_VARIABLE} is not used: it needs {needs}")
    return None


class Launcher:
    """`folder` is this call's, and launched jobs can reach it."""

    def __init__(
        self, words: list[str], folder: str, runner: Runner, store: Store, digests: Digests, warn: Callable[[str], None]
    ) -> None:
        self.folder, self._words, self._scratch = folder, words, runner.scratch
        self._store, self._digests, self._warn = store, digests, warn
        self._has_warned = False

    def path(self, name: str) -> str:
        return self._scratch.path(name, self.folder)

    def run(self, job: Job, spawn: Spawn) -> Outcome:
        """Run a job whose files are in `folder`: on a node, or failing that here."""
        reply = self.ask({"job": list(job.argv), "outputs": list(job.outputs)}, job, spawn)
        return spawn(job) if isinstance(reply, Declined) else reply.outcome

    def ask(self, request: dict[str, Any], job: Job, spawn: Spawn) -> Reply | Declined:
        """The worker's reply, if its outputs have arrived whole. `job` is what the request stands for."""
        place = {"folder": os.getcwd(), "cache": (self._store.folder, self._store.limit)}
        tool = {"program": job.argv[0], "identity": identity(job.argv[0], self._digests)}
        write_chunks(path := self.path("request"), [marshal.dumps(request | place | tool)])
        anywhere = [("TMPDIR", environment.text("TMPDIR") or "/tmp")]  # our own folder is on this machine alone
        command = [*self._words, sys.executable, os.path.join(PACKAGE, "worker.py"), path]
        try:
            launched = spawn(Job(command, environment=anywhere, label=f"{job.label} on a node", is_launched=True))
        except Error as error:
            return self.give_up(str(error).partition(";")[0])
        if launched.status:
            return self.give_up(os.fsdecode(launched.stderr).strip().rpartition("\n")[2] or f"status {launched.status}")
        try:
            outcome, *rest = marshal.loads(_fetched(f"{path}.reply"))
            reply = Reply(Outcome(*outcome), *rest)
            is_whole = all(digest(_fetched(output)) == stated for output, stated in reply.outputs.items())
        except (OSError, Error, EOFError, ValueError, TypeError):
            is_whole = False
        if not is_whole:
            return self.give_up("its output did not arrive whole; is the cache folder shared?")
        if reply.refusal:
            return self.give_up(reply.refusal) if reply.is_fault else Declined(reply.refusal)
        return self.give_up("a job was killed, or ran out of room") if reply.outcome.is_mishap else reply

    def give_up(self, cause: str) -> Declined:
        if not self._has_warned and not signals.has_been_received():
            self._has_warned = True
            self._warn(f"the launcher in {_VARIABLE} failed, so work runs on this machine instead: {printable(cause)}")
        return Declined("the launcher failed")


def _fetched(path: str) -> memoryview:
    os.listdir(os.path.dirname(path))  # makes NFS forget that the file was not there
    return map_file(path)
