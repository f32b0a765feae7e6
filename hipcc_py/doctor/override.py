"""Follows HSA_OVERRIDE_GFX_VERSION, which makes every GPU pass for another, as the runtime does."""

from collections.abc import Iterator, Sequence

from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import TargetId

from .diagnosis import about_setup
from .machine import overridden_processor

_VARIABLE = "HSA_OVERRIDE_GFX_VERSION"


def as_seen(gpus: Sequence[TargetId]) -> list[TargetId]:
    if (processor := overridden_processor()) is None:
        return list(gpus)
    features = PROCESSORS[processor].features if processor in PROCESSORS else ()
    return list(dict.fromkeys(TargetId(processor, **{each: getattr(gpu, each) for each in features}) for gpu in gpus))


def examine_override(real: Sequence[str]) -> Iterator[Finding]:
    if (processor := overridden_processor()) is None:
        return
    if processor not in PROCESSORS:
        yield about_setup("error", f"{_VARIABLE} names {processor}, which is no processor", "Unset it.")
        return
    family = {processor}.union(*(each.members for each in PROCESSORS.values() if processor in each.members))
    for gpu in (each for each in dict.fromkeys(real) if each not in family):
        cause = f"{_VARIABLE} gives {gpu} the code of {processor}, which has other instructions"
        yield about_setup("error", cause, f"Unset it, and build with --offload-arch={gpu}.")


def with_blame(found: Finding, real: Sequence[str]) -> Finding:
    processor = overridden_processor()
    others = ", ".join(each for each in dict.fromkeys(real) if each != processor)
    if found.kind != "no-code-for-gpu" or not (processor and others):
        return found
    cause = f"{found.cause}; {_VARIABLE} makes {others} pass for {processor}"
    return found._replace(cause=cause, cure=f"Unset {_VARIABLE} if there is code for {others}. {found.cure}")
