"""Runs a pass on another machine. `worker.py` runs the same pipeline there, so the result is that of a local pass."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.cache.snapshot import Snapshot
from hipcc_py.linker.interface.jobs import Declined, Outcome, Spawn

from . import files_read
from .cc1 import Cc1, Cc1Argument
from .cc1_options import Names
from .context import Context


def run_pass(cc1: Cc1, passes: Sequence[Cc1], context: Context, spawn: Spawn) -> Outcome | Declined | None:
    """`passes` are all of the source's. None if there is no launcher."""
    if (launcher := context.launcher) is None:
        return None

    def within_reach(argument: Cc1Argument) -> str:
        if argument.option.names is not Names.INPUT or not argument.value.startswith(context.runner.scratch.folder):
            return argument.value
        write_chunks(copy := launcher.path(os.path.basename(argument.value)), [map_file(argument.value)])
        return copy

    there = cc1.with_values(within_reach).with_outputs(launcher.path)
    # The other targets go to other nodes. Only the host's precompiled header matters to a device pass.
    hosts = [each.argv for each in passes if cc1.is_for_device and not each.is_for_device]
    request = {"passes": [there.argv, *hosts], "settings": tuple(context.settings)}
    reply = launcher.ask(request, cc1.job(), spawn)
    if isinstance(reply, Declined):
        return reply
    if not _finds_the_same_files(cc1, Snapshot(*reply.snapshot), context, spawn):
        return launcher.give_up(f"a node has other headers or device libraries than this machine for {cc1.source}")
    for here, moved in zip(cc1.arguments, there.arguments, strict=True):
        if here.option.names is Names.OUTPUT and moved.value in reply.outputs:
            write_chunks(here.value, [map_file(moved.value)])
    return reply.outcome


def _finds_the_same_files(cc1: Cc1, of_node: Snapshot, context: Context, spawn: Spawn) -> bool:
    if not of_node.has_same_files(context.digests):
        return False
    if of_node.has_same_folders():
        return True
    # A login node has more headers than others. Only the preprocessor, which costs far more, knows if it takes any.
    found = files_read.by_preprocessor(cc1, context, spawn)
    return not isinstance(found, Declined) and found <= of_node.files.keys()
