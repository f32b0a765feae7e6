"""Mends what clang writes into an `-fgpu-rdc` object."""

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.host.relocatable import Relocatable
from hipcc_py.bundler.llvm.canonical_bitcode import canonical
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Kind, Step, final_outputs, own_step
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn


def with_repeatable_bitcode(step: Step) -> Step:
    """The bitcode is then the same on every compile: see `bundler/llvm/canonical_bitcode.py`."""
    is_rdc_bitcode = step.kind is Kind.DEVICE_PASS and step.has("-fgpu-rdc") and step.has("-emit-llvm-bc")
    return step.followed_by(_make_canonical) if is_rdc_bitcode and step.outputs != ["-"] else step


def _make_canonical(job: Job, outcome: Outcome) -> Outcome:
    if not outcome.status and (sorted_module := canonical(module := map_file(job.outputs[0]))) is not module:
        write_chunks(job.outputs[0], [sorted_module])
    return outcome


def add_own_symbols(steps: list[Step], session: Session) -> list[Step]:
    """An older clang's object lacks some of those that `linker/inputs/unit_symbols.py` describes."""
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
