"""Runs the second half of a split pass, which is cached by the content of its IR.

An edit of a header, or of the other side's code, then costs the front end alone. Only the whole pass knows the
lines and pragmas that a diagnostic needs, so a back end that has anything to say declines.
"""

import os
import re

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.text_search import assembly_may_read_files
from hipcc_py.linker.interface.cache_keys import digest, key_of
from hipcc_py.linker.interface.jobs import Declined, Outcome, Spawn

from .cc1 import Cc1
from .cc1_options import Stage
from .context import Context
from .keys import command_key

KIND = "objects"
HEAVY = 384 << 10  # bytes of bitcode, from which a back end takes several seconds
_MOST_SEARCHED = 20


def may_be_shared(cc1: Cc1, context: Context) -> bool:
    """Whether a pass could take its IR from the front end of another target."""
    return bool(context.store) and cc1.is_for_device and not (cc1.obstacle or _must_be_whole(cc1, context))


def obstacle(cc1: Cc1, has_relatives: bool, context: Context) -> Declined | None:
    if reason := _must_be_whole(cc1, context):
        return Declined(reason)
    if not cc1.has("-emit-obj") and not has_relatives:
        return Declined("a later link generates the code")
    if not context.store and not (cc1.is_for_device and context.settings.tools_for_parts):
        return Declined("the cache is off")
    return Declined("the source silences warnings of the optimiser") if expects_warnings(cc1.source) else None


def _must_be_whole(cc1: Cc1, context: Context) -> str:
    if not context.traits.splits_passes_faithfully:
        return "this clang is not known to give the same code in two steps"
    if not cc1.reads_hip:
        return "the pass does not read HIP with clang's headers"
    if not cc1.has("-emit-obj") and not (cc1.is_for_device and context.settings.links_bitcode):
        return "the object holds the pass's bitcode"
    whole = (each for each in cc1.arguments if each.option.stage is Stage.WHOLE)
    return next((f"{' '.join(each.words)} needs a whole pass" for each in whole), "")


def expects_warnings(source: str) -> bool:
    """Code that turns the optimiser's warnings off by a pragma has some, and a back end would only decline.

    This is a guess, from the source and the headers beside it. A wrong one costs only time.
    """
    paths = [source]
    for path in paths:
        if re.search(rb"-Wpass-failed", text := map_file(path)):
            return True
        names = map(os.fsdecode, re.findall(rb'#include "([\w./+-]+)"', text))
        beside = (os.path.normpath(os.path.join(os.path.dirname(path), name)) for name in names)
        paths += [each for each in dict.fromkeys(beside) if each not in paths and os.path.isfile(each)]
        del paths[_MOST_SEARCHED:]
    return False


def run(back_end: Cc1, context: Context, spawn: Spawn) -> Outcome | Declined | None:
    """None once the output is written. An outcome is that of a job that was killed or ran out of room."""
    module, store = map_file(back_end.source), context.store
    if assembly_may_read_files(module):
        return Declined("its assembly may read files")
    tools = context.settings.tools_for_parts if back_end.is_for_device and len(module) >= HEAVY else ""
    if store:
        key = key_of(command_key(back_end._replace(source=""), context), digest(module), bool(tools))
        context.tally("back ends", reused=(stored := store.get(KIND, key)) is not None)
        if stored is not None:
            write_chunks(back_end.output, [stored])
            return None
    if tools:
        from .parts import generate_in_parts

        outcome = generate_in_parts(back_end, tools, context, spawn)
    else:
        outcome = spawn(back_end.job("generate code")._replace(ends_at_diagnostic=True))
    if outcome.is_mishap:  # the whole pass would lay the code out otherwise, and the object must not depend on chance
        return outcome
    if outcome != Outcome():
        return Declined("the back end has diagnostics")
    if store:
        store.put(KIND, key, map_file(back_end.output))
    return None
