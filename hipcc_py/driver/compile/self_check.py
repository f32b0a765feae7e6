"""Compiles a pass plainly as well, for `--hipcc-self-check`, and names what differs.

Unless the outputs are equal, the two are compared as IR, definition by definition. So layout does not count.
"""

import os
import re
from collections.abc import Callable, Iterator

from hipcc_py.bundler.base.binary import decode, map_file
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.llvm.definitions import read_definitions
from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from .preambles.losses.initialisers import swapped_initialisers

_ACTIONS = ("-emit-obj", "-emit-llvm-bc")
_NUMBERED_BY_PLACE = re.compile(
    r"__cxx_global_|_GLOBAL__|__hip_register_globals|__tls_init|\.offloading\.entry_name|\d+$"
)
_DIAGNOSTIC = re.compile(rb"(?m)^(?:.*/)?(.*: (?:\x1b\[[\d;]*m)*(?:warning|error|remark): .*)")
_MOST_SHOWN = 20


def held_to_plain_pass(
    job: Job, outcome: Outcome, front_end: Callable[[Job], Outcome], spawn: Spawn, scratch_path: Callable[[str], str]
) -> Outcome:
    """`outcome` is that of the pass with its shortcuts, and `front_end` takes the same ones again."""
    output = job.value_of("-o")
    if output in (None, "-") or not set(_ACTIONS).intersection(job.argv):
        return outcome  # no shortcut applies
    aside = job.with_value("-dependency-file", os.devnull)._replace(label="check against a plain pass")
    plain = spawn(aside.with_value("-o", plain_output := scratch_path("plain")))
    ours, theirs = (set(_DIAGNOSTIC.findall(each.stderr)) for each in (outcome, plain))
    found = [f"only one of them says: {printable(decode(line))}" for line in sorted(ours ^ theirs)]
    if plain.status:
        found.append("the plain pass fails")
    elif map_file(plain_output) != map_file(output or ""):
        to_ir = job.with_value("-dependency-file", scratch_path("unused.d"))
        modules = [_ir(to_ir, run, spawn, scratch_path) for run in (spawn, front_end)]
        found += _differences(*modules)
    if not found:
        return outcome
    lines = [f"hipcc-py: error: {printable(job.argv[-1])} differs from a plain {job.label}:"]
    lines += (f"    {line}" for line in found[:_MOST_SHOWN])
    lines.append("  Compile it with --hipcc-precompile=off, or name another header.\n")
    return Outcome(1, outcome.stdout, outcome.stderr + os.fsencode("\n".join(lines)))


def _ir(job: Job, run: Callable[[Job], Outcome], spawn: Spawn, scratch_path: Callable[[str], str]) -> bytes:
    options = ["-emit-llvm-bc", "-disable-llvm-passes"]
    argv = [word for each in job.argv for word in (options if each in _ACTIONS else [each])]
    run(job._replace(argv=argv).with_value("-o", module := scratch_path("module.bc")))
    to_text = ["-cc1", "-triple", job.value_of("-triple") or "", "-w", "-emit-llvm", "-disable-llvm-passes"]
    return spawn(Job([job.argv[0], *to_text, "-o", "-", "-x", "ir", module])).stdout


def _differences(plain: bytes, ours: bytes) -> Iterator[str]:
    if not (plain and ours):
        yield "the outputs differ, and clang gives no IR to compare"
        return
    before, after = (
        {name: each.body for name, each in read_definitions(decode(text)).items() if not _NUMBERED_BY_PLACE.match(name)}
        for text in (plain, ours)
    )
    for name in sorted(before | after):
        if before.get(name) != after.get(name):
            how = "is missing" if name not in after else "is added" if name not in before else "differs"
            yield f"{demangle(name)} {how}"
    first, second = IrModule(plain), IrModule(ours)
    for one, other in swapped_initialisers(first, second):
        yield f"{demangle(other)} is initialised before {demangle(one)}"
    if _registered(first) != _registered(second):
        yield f"{', '.join(map(demangle, sorted(_registered(first) ^ _registered(second))))} is registered by only one"
    if first.assembly != second.assembly:
        yield "file-scope assembly differs"


def _registered(module: IrModule) -> set[str]:
    function = module.functions.get("__hip_register_globals")
    return {name for name in function.uses().symbols if not name.isdecimal()} if function else set()
