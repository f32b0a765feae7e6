"""Makes a device pass's `-fgpu-rdc` bitcode the same on every compile: see `bundler/llvm/canonical_bitcode.py`."""

from functools import partial

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.canonical_bitcode import canonical
from hipcc_py.driver.plan.steps import Kind, Perform, Step
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn


def with_repeatable_bitcode(step: Step) -> Step:
    is_rdc_bitcode = step.kind is Kind.DEVICE_PASS and step.has("-fgpu-rdc") and step.has("-emit-llvm-bc")
    return step._replace(perform=partial(_run, step.perform)) if is_rdc_bitcode and step.outputs != ["-"] else step


def _run(perform: Perform | None, job: Job, spawn: Spawn) -> Outcome:
    outcome = perform(job, spawn) if perform else spawn(job)
    if not outcome.status and (sorted_module := canonical(module := map_file(job.outputs[0]))) is not module:
        write_chunks(job.outputs[0], [sorted_module])
    return outcome
