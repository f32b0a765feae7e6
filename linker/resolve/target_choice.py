"""Finds which targets a link can have, given what was asked for and what each unit was compiled for.

Code for "any" xnack or sramecc mode narrows to on or off. Code for on never mixes with code for off.
"""

from collections.abc import Callable, Iterator, Sequence

from hipcc_py.bundler.gpu.targets import FEATURES, TargetId
from hipcc_py.linker.inputs.objects import Unit
from hipcc_py.linker.interface.errors import LinkError, raise_all, report

from .resolution import common_processors


def choose_targets(units: Sequence[Unit], requested: Sequence[TargetId], warn: Callable[[str], None]) -> list[TargetId]:
    units = [unit for unit in units if unit.has_device_code]
    wanted = requested or [TargetId(processor) for processor in sorted(common_processors(units))]
    if not wanted:
        cure = "Compile them all with the same --offload-arch."
        raise LinkError(report("the inputs have no target in common:", (unit.with_targets for unit in units), cure))
    served = {target: _widest_served(target, units) for target in wanted}
    raise_all(problem for target in wanted if not served[target] for problem in _explain_unserved(target, units))
    chosen = sorted({target for targets in served.values() for target in targets})

    for target in requested:
        if not serves(chosen, target):
            culprits = (unit.with_targets for unit in units if not serves(list(unit.modules), target))
            summary = f"target {target} is narrowed to {' and '.join(map(str, served[target]))}, because of:"
            warn(report(summary, culprits, f"To run in every mode, compile these with --offload-arch={target}."))
    if not requested:
        _warn_of_dropped_processors(units, {target.processor for target in chosen}, warn)
    return chosen


def serves(available: Sequence[TargetId], target: TargetId) -> bool:
    """Whether code for `available` runs on every GPU, in every mode, that `target` stands for."""
    gpus = [mode for mode in target.refinements() if len(mode.refinements()) == 1]
    return all(any(each.covers(gpu) for each in available) for gpu in gpus)


def _widest_served(target: TargetId, units: Sequence[Unit]) -> list[TargetId]:
    served = [each for each in target.refinements() if all(unit.module_for(each) for unit in units)]
    return [each for each in served if not any(other != each and other.covers(each) for other in served)]


def _explain_unserved(target: TargetId, units: Sequence[Unit]) -> Iterator[str]:
    if lacking := [unit for unit in units if not any(map(unit.module_for, target.refinements()))]:
        cure = f"Compile them with --offload-arch={target}, or link only for a target that all inputs have."
        yield report(f"these inputs have no device code for {target}:", (u.with_targets for u in lacking), cure)
        return

    def modes(unit: Unit, feature: str) -> set[str]:
        return {getattr(each, feature) for each in target.refinements() if unit.module_for(each)}

    clashes = [name for name in FEATURES if all({mode} in (modes(unit, name) for unit in units) for mode in "+-")]
    features = clashes or FEATURES
    pinned = (unit.with_targets for unit in units if any("" not in modes(unit, name) for name in features))
    cure = f"Compile them with the same mode, or with plain --offload-arch={target.processor}, which suits any."
    yield report(f"these inputs need opposite {' and '.join(features)} modes on {target.processor}:", pinned, cure)


def _warn_of_dropped_processors(units: Sequence[Unit], kept: set[str], warn: Callable[[str], None]) -> None:
    # A library is often built for more targets than a program wants. The program's own objects are not.
    loose = (unit for unit in units if not unit.file.archive_path)
    if dropped := sorted({target.processor for unit in loose for target in unit.modules} - kept):
        lacking = (unit.with_targets for unit in units if set(dropped) - {each.processor for each in unit.modules})
        cure = "Compile these for it too, or name the link's targets with --offload-arch."
        warn(report(f"the output leaves out {', '.join(dropped)}, which these inputs lack:", lacking, cure))
