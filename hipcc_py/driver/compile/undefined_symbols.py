"""Gives the cure when a source's device code needs a symbol of another file. lld says only that it is undefined."""

import re
from functools import partial

from hipcc_py.driver.plan.steps import Kind, Perform, Step
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

_UNDEFINED = re.compile(rb"undefined (\w+ )?symbol: ")
_CURE = (
    b"hipcc-py: note: without -fgpu-rdc, device code can use only what its own source file defines.\n"
    b"  Compile this file and the one that defines the symbol with -fgpu-rdc, or move the definition into a header.\n"
)


def explaining_undefined_symbols(step: Step) -> Step:
    """A compile has a device link of its own only without `-fgpu-rdc`."""
    if step.kind is not Kind.DEVICE_LINK:
        return step
    return step._replace(perform=partial(_link, step.perform))


def _link(perform: Perform | None, job: Job, spawn: Spawn) -> Outcome:
    outcome = perform(job, spawn) if perform else spawn(job)
    if outcome.status and _UNDEFINED.search(outcome.stderr):
        return outcome._replace(stderr=outcome.stderr + _CURE)
    return outcome
