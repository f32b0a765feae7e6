"""Follows HSA_OVERRIDE_GFX_VERSION, which makes every GPU pass for another, as the runtime does."""

import re
from collections.abc import Iterator, Sequence

from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.gpu.processors import PROCESSORS, processor_name
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import environment

from .diagnosis import about_setup

_VARIABLE = "HSA_OVERRIDE_GFX_VERSION"


def overridden_processor() -> str | None:
    """What HSA_OVERRIDE_GFX_VERSION makes every GPU pass for."""
    if (value := environment.text(_VARIABLE)) is None:
        return None
    if (match := re.fullmatch(r"(\d{1,2})\.(\d{1,2})\.(\d{1,2})", value)) is None:
        raise environment.wrong(_VARIABLE, "is not like 10.3.0, so ROCr will not start")
    return processor_name(*map(int, match.groups()))


def as_seen(gpus: Sequence[TargetId]) -> list[TargetId]:
    """Each kind of GPU once, as the runtime takes it."""
    if (processor := overridden_processor()) is None:
        return list(dict.fromkeys(gpus))
    features = PROCESSORS[processor].features if processor in PROCESSORS else ()
    return list(dict.fromkeys(TargetId(processor, **{each: getattr(gpu, each) for each in features}) for gpu in gpus))


def examine_override(real: Sequence[str]) -> Iterator[Finding]:
    if (processor := overridden_processor()) is None:
        return
    if processor not in PROCESSORS:
        yield about_setup("error", f"{_VARIABLE} names {processor}, which is no processor", "Unset it.")
        return
    family = {processor}.union(*(each.members for each in PROCESSORS.values() if processor in each.members))
    for gpu in dict.fromkeys(real):
        if gpu not in family:
            cause = f"{_VARIABLE} gives {gpu} the code of {processor}, which has other instructions"
            yield about_setup("error", cause, f"Unset it, and build with --offload-arch={gpu}.")


def with_blame(found: Finding, real: Sequence[str]) -> Finding:
    processor = overridden_processor()
    others = ", ".join(each for each in dict.fromkeys(real) if each != processor)
    if found.kind != "no-code-for-gpu" or not (processor and others):
        return found
    cause = f"{found.cause}; {_VARIABLE} makes {others} pass for {processor}"
    return found._replace(cause=cause, cure=f"Unset {_VARIABLE} if there is code for {others}. {found.cure}")


def with_hint(found: Finding, gpus: Sequence[TargetId], targets: Sequence[TargetId]) -> Finding:
    """Offer the variable for a GPU that lacks code, where the file has that of the first of its RDNA family."""
    if found.kind != "no-code-for-gpu":
        return found
    cure, built = found.cure, {target.processor for target in targets}
    for gpu in gpus:
        family = next((each.members for each in PROCESSORS.values() if gpu.processor in each.members), ())
        # The first of such a family has no instruction that the others lack.
        first = re.fullmatch(r"gfx(1\d)(\d)(\d)", family[0]) if family else None
        if first and first[0] in built and gpu.processor not in built and str(gpu) in found.cause:
            cure += f" {_VARIABLE}={'.'.join(first.groups())} loads the {family[0]} code instead, at your own risk."
    return found._replace(cure=cure)
