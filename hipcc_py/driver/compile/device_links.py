"""Runs the link of one target in a compile without `-fgpu-rdc`.

Under the new offload driver that generates the code, so it is cached and launched as a pass is.
"""

import re
from functools import partial

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.text_search import assembly_may_read_files
from hipcc_py.cache.store import Store
from hipcc_py.driver.plan import new_driver
from hipcc_py.driver.plan.steps import Kind, Step
from hipcc_py.linker.interface.cache_keys import digest, key_of
from hipcc_py.linker.interface.jobs import Declined, Job, Outcome, Spawn
from hipcc_py.linker.interface.llvm_options import is_plain_llvm_option

from .passes.context import Context

_KIND = "links"
# The options of clang-linker-wrapper that name no input or output of their own.
_PLAIN_OPTION = (
    r"--(should-extract|host-triple|linker-path|wrapper-jobs)=.*|--emit-fatbin-only|-o"
    r"|(--device-linker=[\w.-]+=)?-mllvm"
    r"|--device-compiler=([\w.-]+=)?(-g[\w=-]*|-O\w*|-flto(=full|-partitions=\d+)?|-mcode-object-version=\d|--rocm-path=.*)"
)
_LLVM_OPTION = r"(?:--device-(?:linker|compiler)=(?:[\w.-]+=)?)?(?:-plugin-opt=|--offload-opt=|-mllvm=)?(.*)"
_UNDEFINED_SYMBOL = rb"undefined (\w+ )?symbol: "
_CURE = (
    b"hipcc-py: note: without -fgpu-rdc, device code can use only what its own source file defines.\n"
    b"  Compile this file and the one that defines the symbol with -fgpu-rdc, or move the definition into a header.\n"
)


def with_shortcuts(step: Step, context: Context) -> Step:
    if step.kind is Kind.DEVICE_LINK and step.target and new_driver.is_wrapped(step) and context.store:
        return step._replace(perform=partial(_link, step, context.store, context))
    return step


def explaining_undefined_symbols(step: Step) -> Step:
    """lld names the symbol, but not the cure."""

    def add_cure(_: Job, outcome: Outcome) -> Outcome:
        is_undefined = outcome.status and re.search(_UNDEFINED_SYMBOL, outcome.stderr)
        return outcome._replace(stderr=outcome.stderr + _CURE) if is_undefined else outcome

    return step.followed_by(add_cure) if step.kind is Kind.DEVICE_LINK else step


def _link(step: Step, store: Store, context: Context, job: Job, spawn: Spawn) -> Outcome:
    return context.noted("no cached device link", _cached(step, store, context, job, spawn)) or spawn(job)


def _cached(step: Step, store: Store, context: Context, job: Job, spawn: Spawn) -> Outcome | Declined:
    options = [word for word in step.words[1:] if isinstance(word, str)]
    if unknown := next((word for word in options if not _is_plain(word)), None):
        return Declined(f"{unknown} is not among the options that are known to be safe")
    (package,), (output,), launcher = step.inputs, step.outputs, context.launcher
    if assembly_may_read_files(contents := map_file(package)):
        return Declined("its assembly may read files")
    key = key_of(context.digests.of_tool(job.argv[0]), options, digest(contents))
    context.tally("device links", reused=(stored := store.get(_KIND, key)) is not None)
    if stored is not None:
        write_chunks(output, [stored])
        return Outcome()
    if launcher:
        write_chunks(copy := launcher.path("image.out"), [contents])
        moved = step.moved(package, copy).moved(output, made := launcher.path("target.hipfb"))
        outcome = launcher.run(job._replace(argv=moved.argv, outputs=[made]), spawn)
        if not outcome.status:
            write_chunks(output, [map_file(made)])
    else:
        outcome = spawn(job)
    if outcome == Outcome():
        store.put(_KIND, key, map_file(output))
    return outcome


def _is_plain(word: str) -> bool:
    return bool(re.fullmatch(_PLAIN_OPTION, word)) or is_plain_llvm_option(re.sub(_LLVM_OPTION, r"\1", word, count=1))
