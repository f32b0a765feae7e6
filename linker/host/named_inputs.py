"""Reads the files that a link names before it runs, to learn which targets and kinds of device code they hold."""

from collections.abc import Iterator, Sequence

from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.linker.inputs.inputs import Inputs
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface import response_files

from . import host_line


def targets_in_inputs(host_command: Sequence[str]) -> list[TargetId]:
    """The targets that all objects and archives with device code have. Which members will be taken is not known yet."""
    offered = [{target for file in files for target in _targets(file)} for files in named_inputs(host_command)]
    offered = list(filter(None, offered))
    if not offered:
        return []
    if all(targets == offered[0] for targets in offered) and _can_coexist(offered[0]):
        return sorted(offered[0])
    return sorted(set.intersection(*({TargetId(target.processor) for target in targets} for targets in offered)))


def offloads_other_than_hip(host_command: Sequence[str]) -> bool:
    """Whether an input holds device code that only clang's own link can handle, such as OpenMP's."""
    return any(file.has_foreign_code for files in named_inputs(host_command) for file in files)


def named_inputs(host_command: Sequence[str]) -> Iterator[list[InputFile]]:
    inputs = Inputs()
    named = host_line.named_files(host_line.parse(response_files.expand(host_command[1:])))
    return (inputs.files_in(path) for _, path in named)


def _targets(file: InputFile) -> set[TargetId]:
    unlinked = {target for unit in file.units if unit.has_device_code for target in unit.modules}
    with file.open() as contents:
        finished = {entry.target for bundle in contents.fat_binaries() for entry in bundle.entries if entry.target}
    return unlinked | (finished - {SPIRV})


def _can_coexist(targets: set[TargetId]) -> bool:
    """Clang's rule: for one processor, a feature is in every ID or in none."""
    return len({(each.processor, *each.modes) for each in targets}) == len({each.processor for each in targets})
