"""Finds which GPUs a file's bundles serve."""

from collections.abc import Sequence

from hipcc_py.bundler.gpu.matching import SPIRV, choose, serves, states
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import TargetId, target_order

from .findings import Findings, Severity, finding

_MAX_COMPARED_TARGETS, _MAX_COMPARED_SETS = 128, 64  # the work grows with the square of one, times the other


def check_gpus(
    targets: Sequence[TargetId],
    gpus: Sequence[TargetId],
    findings: Findings,
    bundle: int | None,
    severity: Severity = "error",
) -> None:
    """Report each GPU that a bundle with these targets does not serve."""
    for gpu in gpus:
        choices = [choose(targets, state) for state in states(gpu)]
        if not any(choices):
            present = f"there is code for {_listed(targets)}" if targets else "there is no device code at all"
            findings.add(
                finding("no-code-for-gpu", f"no code for {gpu}; {present}", severity, _cure(gpu, targets)), bundle
            )
        elif not all(choices):
            served = " or ".join(dict.fromkeys(str(choice) for choice in choices if choice))
            findings.add(finding("mode-dependent", f"{gpu} is served only in the modes of {served}"), bundle)


def check_same_gpus(bundles: Sequence[Sequence[TargetId]], findings: Findings) -> None:
    """Warn of bundles that leave out a GPU that others serve: there, only some of the kernels will launch."""
    sets = list(dict.fromkeys(frozenset(targets) for targets in bundles if targets))
    present = frozenset[TargetId]().union(*sets)
    if len(sets) < 2 or len(present) > _MAX_COMPARED_TARGETS:
        return
    every = {state for target in present if target != SPIRV for state in states(target)}
    causes = {}
    for targets in sets[:_MAX_COMPARED_SETS]:
        own = list(targets)
        if lacking := {state for state in every if not choose(own, state)}:
            others = [target for target in present if not lacking.isdisjoint(states(target))]
            causes[targets] = f"a bundle for {_listed(own)} does not serve {_listed(others)}, as others do"
    for number, targets in enumerate(map(frozenset, bundles)):
        if targets in causes:
            findings.add(finding("differing-targets", causes[targets]), number)


def _listed(targets: Sequence[TargetId]) -> str:
    return ", ".join(sorted(set(map(str, targets)), key=target_order))


def _cure(gpu: TargetId, targets: Sequence[TargetId]) -> str:
    cure = f"Build it with --offload-arch={gpu.processor}"
    other_mode = gpu._replace(xnack="-" if gpu.xnack == "+" else "+")
    if gpu.xnack and serves(targets, other_mode):
        return f"{cure}, or run it with HSA_XNACK={int(gpu.xnack == '-')} if the GPU has that mode."
    for target in targets:
        if (generic := PROCESSORS.get(target.processor)) and gpu.processor in generic.unserved:
            return f"{cure}: the runtime does not give it {generic.name} code."
    return f"{cure}."
