"""Generates the code of one heavy device pass in parts, after its optimiser, on idle cores.

The parts depend on the IR alone, so the object is the same at any number of jobs. They are cut with llvm-extract, as
llvm-split loses the order of each value's uses, and half of all kernels then get other instructions.
"""

from collections.abc import Sequence
from functools import partial

from hipcc_py.bundler.base.binary import encode, map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.elf.elf import Elf
from hipcc_py.linker.codegen.kernel_parts import Part, plan_parts
from hipcc_py.linker.codegen.outline import read_outline
from hipcc_py.linker.codegen.partition_objects import without_comdats
from hipcc_py.linker.codegen.symbol_graph import Unsplittable
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from .cc1 import ACTIONS, LIBRARY, Cc1
from .context import Context

_KEEP_USES = "--preserve-bc-uselistorder"


def generate_in_parts(back_end: Cc1, tools: str, context: Context, spawn: Spawn) -> Outcome:
    """The outcome is silent only if the object has been written."""
    optimised = context.scratch_path("optimised.bc")
    optimiser = back_end.without(*ACTIONS, "-o").plus("-emit-llvm-bc", "-emit-llvm-uselists", "-o", optimised)
    if (outcome := spawn(optimiser.job("optimise"))) != Outcome():
        return outcome
    text = spawn(Job([f"{tools}/llvm-dis", optimised, "-o", "-"], label="disassemble bitcode"))
    if text.status:
        return text._replace(stdout=b"")
    try:
        parts = plan_parts(read_outline(text.stdout))
    except Unsplittable as reason:
        context.runner.timeline.decline(f"not in parts: {reason}")
        parts = []
    if len(parts) < 2:
        return spawn(_generating(back_end, optimised, back_end.output))

    objects = [context.scratch_path("part.o") for _ in parts]
    commands = (_commands(part, optimised, path, back_end, tools) for part, path in zip(parts, objects, strict=True))
    for outcome in context.runner.run([Job([], perform=partial(_in_turn, each, spawn)) for each in commands]):
        if outcome != Outcome():
            return outcome
    return _join(parts, objects, back_end.output, tools, spawn)


def _generating(back_end: Cc1, module: str, output: str) -> Job:
    generator = back_end.without(LIBRARY, "-o").plus("-disable-llvm-passes", "-o", output)
    return generator._replace(source=module).job("generate code")


def _commands(part: Part, optimised: str, output: str, back_end: Cc1, tools: str) -> list[Job]:
    """llvm-extract makes every symbol public, and opt makes the local ones local again."""
    public, extracted, module = (f"{output}.{suffix}" for suffix in ("public", "extracted", "bc"))
    write_chunks(public, [encode(f"{name}\n") for name in part.public])
    names = [*(f"--func={name}" for name in part.functions), *(f"--glob={name}" for name in part.variables)]
    internalize = ["--disable-verify", "-passes=internalize", f"-internalize-public-api-file={public}"]
    return [
        Job([f"{tools}/llvm-extract", _KEEP_USES, *names, optimised, "-o", extracted], label="cut out a part"),
        Job([f"{tools}/opt", _KEEP_USES, *internalize, extracted, "-o", module], label="cut out a part"),
        _generating(back_end, module, output),
    ]


def _in_turn(jobs: Sequence[Job], spawn: Spawn, *_: object) -> Outcome:
    """`spawn` is that of the pass, so `-v` shows these among its commands."""
    for job in jobs:
        if (outcome := spawn(job)) != Outcome():
            return outcome
    return Outcome()


def _join(parts: Sequence[Part], objects: Sequence[str], output: str, tools: str, spawn: Spawn) -> Outcome:
    for part, path in zip(parts, objects, strict=True):
        write_chunks(path, [code := without_comdats(map_file(path))])
        defined = {each.name for each in Elf(memoryview(code)).symbols if each.defined}
        if not defined.issuperset(part.public):
            return Outcome(1)
    return spawn(Job([f"{tools}/lld", "-flavor", "gnu", "-r", "-o", output, *objects], label="join parts"))
