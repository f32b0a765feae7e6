"""Compares the targets of a link's bundles with those of the link, and with each other."""

from collections.abc import Iterator, Mapping, Sequence

from hipcc_py.bundler.gpu.matching import SPIRV, choose, states
from hipcc_py.bundler.gpu.processors import processors_for
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.offload.bundle import Bundle

from . import link_findings
from .offenders import Offence

Available = Mapping[str, Sequence[TargetId]]  # the targets of each input, by its name


def targets_of(bundle: Bundle) -> list[TargetId]:
    return sorted({entry.target for entry in bundle.entries if entry.target})


def serves_some(available: Sequence[TargetId], targets: Sequence[TargetId]) -> bool:
    """Whether the runtime would find code among `available` for any GPU that `targets` are meant for."""
    return SPIRV in targets or any(choose(available, gpu) for target in targets for gpu in _gpus(target))


def unserved(inputs: Available, requested: Sequence[TargetId], linked: Sequence[TargetId]) -> Iterator[Offence]:
    """`linked` are the targets of the device link. They are the link's if none is requested."""
    wanted = requested or linked
    for name, available in inputs.items():
        if wanted and not serves_some(available, wanted):
            yield link_findings.UNSERVED, f"{with_targets(name, available)} lacks {_listed(wanted)}"
        elif lacking := [target for target in requested if not _serves_all(available, target)]:
            yield link_findings.PARTLY_SERVED, f"{with_targets(name, available)} lacks {_listed(lacking)}"


def differing(inputs: Available) -> Iterator[Offence]:
    distinct = set(map(tuple, inputs.values()))
    present = {target for targets in distinct for target in targets}
    if not all(_serves_all(available, target) for available in distinct for target in present):
        yield from ((link_findings.DIFFERING, with_targets(*each)) for each in inputs.items())


def with_targets(name: str, targets: Sequence[TargetId]) -> str:
    return f"{name} (has {_listed(targets)})"


def _serves_all(available: Sequence[TargetId], target: TargetId) -> bool:
    return all(choose(available, gpu) for gpu in _gpus(target))


def _gpus(target: TargetId) -> list[TargetId]:
    """Each GPU that loads code for this target, in each of its modes."""
    return [state for name in processors_for(target.processor) for state in states(target._replace(processor=name))]


def _listed(targets: Sequence[TargetId]) -> str:
    return ", ".join(map(str, targets))
