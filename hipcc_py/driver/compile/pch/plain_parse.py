"""Makes the IR that a project's precompiled header is held to: that of a plain parse which generates every function.

That takes as long as precompiling. So a call that waits for the header does it meanwhile, and leaves it in the cache.
"""

import marshal
import os

from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.context import Context
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.linker.interface.jobs import Outcome

from .losses.lost_errors import MARKS
from .precompiled import KIND, PrecompiledHeader
from .trials import TO_IR, Trials, output_of


def leave_for_maker(key: str, clang: Trials, store: Store, context: Context) -> None:
    """`key` is that of a header which another call is making."""
    with store.claim(name := _name_for(key)) as is_ours:
        if is_ours and not os.path.exists(store.path(KIND, name)):
            outcome, paths = _parse(clang, context)
            files = {path: context.digests.of(path) for path in paths}
            if not outcome.status and not outcome.stderr and context.digests.are_settled(paths):
                store.put(KIND, name, marshal.dumps((files, outcome.stdout)))


def ir_for(header: PrecompiledHeader, clang: Trials, store: Store, context: Context) -> IrModule:
    """What another call has left serves only if that read the same files."""
    store.wait_for_claim(name := _name_for(header.key))
    with store.claim(name):
        files, text = marshal.loads(stored) if (stored := store.get(KIND, name)) else (None, b"")
        store.remove(KIND, name)
        if files != header.snapshot.files:
            return IrModule(output_of(_parse(clang, context)[0]))
    context.runner.timeline.remark(f"another call helped to check {clang.preamble.title}")
    return IrModule(text)


def _name_for(key: str) -> str:
    return key_of(key, "plain parse")


def _parse(clang: Trials, context: Context) -> tuple[Outcome, list[str]]:
    if not context.traits.keeps_inline_functions:
        options = ["-femit-all-decls"]
    elif clang.command.is_for_device:  # where a variable that is kept would look like one that host code uses
        options = ["-fkeep-inline-functions"]
    else:
        options = ["-fkeep-inline-functions", "-fkeep-persistent-storage-variables", "-fkeep-static-consts"]
    return clang.run(clang.without_debug.plus(*TO_IR, *options, "-sys-header-deps"), before=MARKS)
