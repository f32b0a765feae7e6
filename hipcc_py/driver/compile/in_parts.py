"""Generates the code of one heavy device pass in parts, after its optimiser, on idle cores or through a launcher.

The parts depend on the IR alone, so the object is the same at any number of jobs. They are cut with llvm-extract, as
llvm-split loses the order of each value's uses, and half of all kernels then get other instructions.
"""

import os
from collections.abc import Sequence
from functools import partial

from hipcc_py.bundler.base.binary import encode, map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.elf.elf import Elf
from hipcc_py.driver.plan.session import Session
from hipcc_py.jobs.executor import Executor
from hipcc_py.linker.codegen.kernel_parts import Part, plan_parts
from hipcc_py.linker.codegen.outline import read_outline
from hipcc_py.linker.codegen.partition_objects import without_comdats
from hipcc_py.linker.codegen.symbol_graph import Unsplittable
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

_KEEP_USES = "--preserve-bc-uselistorder"
_OPTIMISE = ("-emit-llvm-bc", "-emit-llvm-uselists")


def generate_in_parts(whole: Job, tools: str, session: Session, spawn: Spawn) -> Outcome:
    """`whole` is the back end as one job. The outcome is silent only if the object has been written."""
    runner = session.runner
    executor = Executor(runner, session.cache, "safe", session.warn, shows_progress=False)
    optimised = runner.scratch_path("optimised.bc")
    argv = [word for each in whole.argv for word in (_OPTIMISE if each == "-emit-obj" else [each])]
    label = whole.label.replace("generate code", "optimise")
    if (outcome := spawn(whole._replace(argv=argv, label=label).with_value("-o", optimised))) != Outcome():
        return outcome
    text = spawn(Job([f"{tools}/llvm-dis", optimised, "-o", "-"], label="disassemble bitcode"))
    if text.status:
        return text
    try:
        parts = plan_parts(read_outline(text.stdout))
    except Unsplittable as reason:
        executor.remark(f"code is not generated in parts, as {reason}")
        parts = []
    if len(parts) < 2:
        return spawn(_generating(whole, optimised, whole.value_of("-o") or ""))

    folder = executor.path(os.urandom(6).hex())
    os.mkdir(folder)
    modules = [f"{folder}/part{number}.bc" for number in range(len(parts))]
    cuts = [Job([], perform=partial(_cut, *each, optimised, tools)) for each in zip(parts, modules, strict=True)]
    jobs = [_generating(whole, each, f"{each}.o")._replace(ends_at_diagnostic=False) for each in modules]
    outcome = _first_with_a_word(runner.run(cuts)) or _first_with_a_word(executor.generate(jobs)) or Outcome()
    return outcome if outcome != Outcome() else _join(parts, jobs, whole.value_of("-o") or "", tools, spawn)


def _generating(whole: Job, module: str, output: str) -> Job:
    argv = [*whole.argv[:-3], "-disable-llvm-passes", "-x", "ir", module]
    libraries = {place + step for place, word in enumerate(argv) if word == "-mlink-builtin-bitcode" for step in (0, 1)}
    argv = [word for place, word in enumerate(argv) if place not in libraries]
    return whole._replace(argv=argv, outputs=[output]).with_value("-o", output)


def _cut(part: Part, module: str, optimised: str, tools: str, _: Job, spawn: Spawn) -> Outcome:
    """llvm-extract makes every symbol public, and opt makes the local ones local again."""
    names = [*(f"--func={name}" for name in part.functions), *(f"--glob={name}" for name in part.variables)]
    write_chunks(public := f"{module}.public", [encode(f"{name}\n") for name in part.public])
    extract = [f"{tools}/llvm-extract", _KEEP_USES, *names, optimised, "-o", extracted := f"{module}.extracted"]
    internalize = [
        f"{tools}/opt",
        _KEEP_USES,
        "--disable-verify",
        "-passes=internalize",
        f"-internalize-public-api-file={public}",
    ]
    outcome = spawn(Job(extract, label="cut out a part"))
    return outcome if outcome.status else spawn(Job([*internalize, extracted, "-o", module], label="cut out a part"))


def _join(parts: Sequence[Part], jobs: Sequence[Job], output: str, tools: str, spawn: Spawn) -> Outcome:
    objects = [job.outputs[0] for job in jobs]
    for part, path in zip(parts, objects, strict=True):
        write_chunks(path, [code := without_comdats(map_file(path))])
        defined = {each.name for each in Elf(memoryview(code)).symbols if each.defined}
        if not defined.issuperset(part.public):
            return Outcome(1)
    return spawn(Job([f"{tools}/lld", "-flavor", "gnu", "-r", "-o", output, *objects], label="join parts"))


def _first_with_a_word(outcomes: Sequence[Outcome]) -> Outcome | None:
    return next((each for each in outcomes if each != Outcome()), None)
