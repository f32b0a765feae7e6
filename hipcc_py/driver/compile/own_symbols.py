"""Adds to an older clang's `-fgpu-rdc` object the symbols that `linker/inputs/unit_symbols.py` describes."""

from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.host.relocatable import Relocatable
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Kind, Step, final_outputs, own_step
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn


def add_own_symbols(steps: list[Step], session: Session) -> list[Step]:
    makes_code = any(step.kind is Kind.DEVICE_PASS and step.has("-fgpu-rdc") for step in steps)
    if session.dry_run or not makes_code or session.line.has("-E", "-S", "--cuda-device-only"):
        return steps
    is_new_driver, traits = any(step.kind is Kind.PACKAGE for step in steps), session.toolchain.traits
    if traits.records_managed_pointers if is_new_driver else traits.names_fat_binary_by_cuid:
        return steps
    return steps + [
        own_step(Kind.OTHER, "name the unit's symbols", _rewrite, [], path) for path in final_outputs(steps)
    ]


def _rewrite(job: Job, _: Spawn) -> Outcome:
    from hipcc_py.linker.inputs.unit_symbols import with_own_symbols

    with open(path := job.outputs[0], "rb") as file:
        contents = Relocatable(memoryview(file.read()))
    if changed := with_own_symbols(contents):
        write_chunks(path, changed)  # still in its hidden folder
    return Outcome()
