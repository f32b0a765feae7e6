"""Does one launched job on a node, for `jobs/launcher.py`: python worker.py REQUEST"""

import marshal
import os
import sys
from functools import partial
from typing import Any

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import write_atomically
from hipcc_py.cache import statistics
from hipcc_py.cache.digests import Digests
from hipcc_py.cache.snapshot import take_snapshot
from hipcc_py.cache.store import Store
from hipcc_py.console import signals
from hipcc_py.driver.compile.passes import files_read
from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.driver.compile.passes.cc1_options import Names
from hipcc_py.driver.compile.passes.context import Context, Settings
from hipcc_py.driver.compile.pipeline import Pipeline
from hipcc_py.jobs.launcher import Reply, identity
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.cache_keys import digest
from hipcc_py.linker.interface.jobs import Declined, Job, Outcome, Spawn


def main(path: str) -> None:
    os.environ.pop("MAKEFLAGS", None)  # its pipes are on another machine
    signals.raise_on_signals()
    request = marshal.loads(map_file(path))
    os.chdir(request["folder"])
    with Runner() as runner:
        runner.run([Job([], perform=partial(_answer, request, f"{path}.reply", runner))])


def _answer(request: dict[str, Any], path: str, runner: Runner, _: Job, spawn: Spawn) -> Outcome:
    digests = Digests(store := Store(*request["cache"]))
    if identity(request["program"], digests) != request["identity"]:
        reply = Reply(refusal=f"{os.uname().nodename} has another compiler or hipcc-py", is_fault=True)
    elif "job" in request:
        reply = Reply(spawn(Job(request["job"])), _digests_of(request["outputs"]))
    else:
        context = Context(Settings(*request["settings"]), runner, store, digests, launcher=None)
        cc1, *hosts = (Cc1.read(argv, context.traits) for argv in request["passes"])
        reply = _run_pass(cc1, hosts, context, spawn)
        del runner.timeline.counts["passes", False]  # the call that asked has counted that miss
        statistics.record(store, runner.timeline.counts, runner.timeline.declines)
    write_atomically(path, [reply.pack()])
    return Outcome()


def _run_pass(cc1: Cc1, hosts: list[Cc1], context: Context, spawn: Spawn) -> Reply:
    """The reply says which files the pass read, so that the machine that asked can compare them with its own."""
    if isinstance(files := files_read.by_preprocessor(cc1, context, spawn), Declined):
        return Reply(refusal=files.reason)
    outcome = Pipeline([cc1, *hosts], context).run_pass(cc1, spawn)
    snapshot = take_snapshot(files, cc1.searched_folders, cc1.argv, context.digests)
    snapshot.files.update((path, context.digests.of(path)) for path in cc1.inputs)
    if not context.digests.are_settled(files):
        return Reply(refusal="a file changed while the pass ran")
    outputs = [each.value for each in cc1.arguments if each.option.names is Names.OUTPUT]
    return Reply(outcome, _digests_of(outputs), tuple(snapshot))


def _digests_of(outputs: list[str]) -> dict[str, str]:
    return {path: digest(map_file(path)) for path in outputs if os.path.exists(path)}


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except signals.Interrupted as interruption:
        signals.die_of(interruption.number)
    except (Error, OSError) as error:
        sys.exit(str(error))
