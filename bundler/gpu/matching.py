"""Finds which entry of a bundle the runtime gives to a GPU."""

from collections.abc import Sequence

from .processors import PROCESSORS
from .targets import TargetId

SPIRV = TargetId("amdgcnspirv")
SPIRV_ENTRY_ID = f"hipv4-spirv64-amd-amdhsa--{SPIRV}"


def states(gpu: TargetId) -> list[TargetId]:
    """Each way in which a GPU may be running: the modes that `gpu` leaves out may be on or off."""
    features = PROCESSORS[gpu.processor].features if gpu.processor in PROCESSORS else gpu.modes
    return [state for state in gpu.refinements() if set(state.modes) == {*features, *gpu.modes}]


def choose(targets: Sequence[TargetId], state: TargetId) -> TargetId | None:
    """The first that fits: of the GPU's own processor, else of its generic target, else SPIR-V."""
    generic = [each.name for each in PROCESSORS.values() if state.processor in each.members]
    wanted = [state._replace(processor=name) for name in (state.processor, *generic, SPIRV.processor)]
    return next((target for each in wanted for target in targets if target.covers(each)), None)


def serves(targets: Sequence[TargetId], gpu: TargetId) -> bool:
    """Whether the GPU gets one of these in any of its states."""
    return any(choose(targets, state) for state in states(gpu))
