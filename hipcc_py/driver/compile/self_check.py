"""Compiles a source as clang planned it too, for `--hipcc-self-check`, and names what the shortcuts have changed.

Unless the two objects are equal, their code is compared symbol by symbol. So layout does not count.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from hipcc_py.bundler.base.binary import decode, map_file
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.files.embedded import CARRIER_SECTIONS
from hipcc_py.bundler.llvm.bitcode import read_module
from hipcc_py.bundler.llvm.definitions import read_definitions
from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.bundler.report.comparison import compare
from hipcc_py.driver.plan.steps import File, Kind, Step, Use, Word, as_jobs, final_outputs
from hipcc_py.jobs.diagnostics import headlines
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from .passes.cc1 import Cc1
from .passes.context import Context
from .pch.losses.initialisers import swapped_initialisers
from .pipeline import Pipeline

_NUMBERED_BY_PLACE = r"__cxx_global_|_GLOBAL__|__hip_register_globals|__tls_init|\.offloading\.entry_name|\d+$"
_TABLES = (elf.SHT_SYMTAB, elf.SHT_STRTAB)
_MOST_SHOWN = 20


class _Compile(NamedTuple):
    plain: Sequence[Step]
    outputs: list[tuple[str, str]]  # ours, and that of the plain steps
    said: Mapping[str, bytes]
    pipeline: Pipeline


def step_for(plain: Sequence[Step], said: Mapping[str, bytes], pipeline: Pipeline, context: Context) -> Step:
    """`plain` are the source's steps without shortcuts. `said` will hold what our pass for each target says."""
    pairs = [(path, context.scratch_path("plain")) for path in dict.fromkeys(final_outputs(plain))]
    for ours, theirs in pairs:
        plain = [step.moved(ours, theirs) for step in plain]
    plain = [step.with_path(Use.DEPFILE, os.devnull) for step in plain]
    words: list[Word] = ["hipcc-py", "(check against a plain compile)", *(File(Use.INPUT, ours) for ours, _ in pairs)]
    return Step(Kind.OTHER, words, perform=partial(_check, _Compile(plain, pairs, said, pipeline), context))


def _check(compiled: _Compile, context: Context, _: Job, spawn: Spawn) -> Outcome:
    found = list(_differences(compiled, context, spawn))
    if not found:
        return Outcome()
    lines = [f"hipcc-py: error: {printable(compiled.pipeline.passes[0].source)} differs from a plain compile:"]
    lines += (f"    {line}" for line in list(dict.fromkeys(found))[:_MOST_SHOWN])
    if context.settings.is_vouched_for:
        lines.append("  Compile it with --hipcc-precompile=off, or name another header.\n")
    else:
        lines.append(
            "  Compile it with HIPCC_PY_CACHE=off and --hipcc-link=whole, and report this fault of hipcc-py.\n"
        )
    return Outcome(1, stderr=os.fsencode("\n".join(lines)))


def _differences(compiled: _Compile, context: Context, spawn: Spawn) -> Iterator[str]:
    plain, pairs, said, pipeline = compiled
    for step, job in zip(plain, as_jobs(plain), strict=True):
        outcome = job._replace(label="compile plainly").run(spawn)
        if step.is_pass:
            yield from _other_diagnostics(said.get(step.target, b""), outcome.stderr, context)
        if outcome.status:
            yield "the plain compile fails"
            return
    host = next((each for each in pipeline.passes if not each.is_for_device), None)
    llvm_bin = os.path.dirname(os.path.realpath(pipeline.passes[0].clang))
    for ours, theirs in pairs:
        if map_file(ours) == map_file(theirs):
            continue
        for each in compare(theirs, ours, llvm_bin=llvm_bin):
            yield f"{each.subject} {each.name} is {each.change} on {each.target}"
        if host and (_host_code(ours) != _host_code(theirs) or not elf.is_elf(map_file(ours))):
            yield from _host_differences(host, pipeline, context, spawn)


def _other_diagnostics(ours: bytes, theirs: bytes, context: Context) -> Iterator[str]:
    def said_in(stderr: bytes) -> set[bytes]:
        """Without their folders, which a project's precompiled header may spell otherwise."""
        return {each.text.removeprefix(os.path.dirname(each.origin) + b"/") for each in headlines(stderr)}

    lines = said_in(ours) ^ said_in(theirs)
    yield from (f"only one of them says: {printable(decode(line))}" for line in sorted(lines))
    if ours != theirs and not lines and not context.settings.is_vouched_for:
        yield "the diagnostics are worded otherwise"


def _host_code(path: str) -> list[object]:
    """An object without its device code, and without the size of that in its symbol table."""
    if not elf.is_elf(data := map_file(path)):
        return []
    file = elf.Elf(data)
    own = (each for each in file.sections if not each.name.startswith(CARRIER_SECTIONS) and each.type not in _TABLES)
    symbols = [(each.name, each.bind, each.shndx, each.value) for each in file.symbols]
    return [symbols, *((each.name, each.size, file.contents(each)) for each in own)]


def _host_differences(host: Cc1, pipeline: Pipeline, context: Context, spawn: Spawn) -> Iterator[str]:
    """Machine code cannot be compared across layouts, which a project's precompiled header changes. Its IR can."""
    if not context.settings.is_vouched_for and host.has("-emit-obj"):
        yield "the host's code differs"
        return
    front_ends = [host.front_end("host.bc").with_outputs(context.scratch_path) for _ in range(2)]
    if spawn(front_ends[0].job("compile plainly")).status or pipeline.parse(front_ends[1], spawn).status:
        yield "the host's code differs, and clang gives no IR to compare"
        return
    plain, ours = (_as_text(host.clang, context, spawn, map_file(each.output)) for each in front_ends)
    before, after = (
        {
            name: each.body
            for name, each in read_definitions(decode(text)).items()
            if not re.match(_NUMBERED_BY_PLACE, name)
        }
        for text in (plain, ours)
    )
    for name in sorted(before | after):
        if name not in before or name not in after:
            yield f"{demangle(name)} is {'missing' if name in before else 'added'}"
        elif before[name] != after[name]:
            yield f"{demangle(name)} differs"
    first, second = IrModule(plain), IrModule(ours)
    for one, other in swapped_initialisers(first, second):
        yield f"{demangle(other)} is initialised before {demangle(one)}"
    if names := _registered(first) ^ _registered(second):
        yield f"{', '.join(map(demangle, sorted(names)))} is registered by only one"
    if first.assembly != second.assembly:
        yield "file-scope assembly differs"


def _as_text(clang: str, context: Context, spawn: Spawn, module: memoryview) -> bytes:
    write_chunks(path := context.scratch_path("module.bc"), [module])
    options = ["-triple", read_module(module).triple, "-w", "-emit-llvm", "-disable-llvm-passes", "-o", "-"]
    return spawn(Job([clang, "-cc1", *options, "-x", "ir", path])).stdout


def _registered(module: IrModule) -> set[str]:
    function = module.functions.get("__hip_register_globals")
    return {name for name in function.uses().symbols if not name.isdecimal()} if function else set()
