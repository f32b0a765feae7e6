"""Checks the device links that were done before this one, against the units that are on the line now."""

from collections.abc import Iterator, Mapping, Sequence

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.check.bundle_check import Provided, names_in
from hipcc_py.linker.inputs.objects import DeviceModule, InputFile
from hipcc_py.linker.inputs.unit_symbols import CODE_MARK

from . import link_findings
from .offenders import Offence
from .registered import absence, absences, registrations_of, targets_without


def incomplete(file: InputFile, holder: InputFile, provided: Provided) -> Iterator[Offence]:
    """What a file registers, and the fat binary in `holder` lacks."""
    owner, registered = f"{file.name} (fat binary in {holder.name})", registrations_of(file)
    in_source = with_definitions(provided, [file])
    for each in registered:
        excused = targets_without(each.name, in_source)
        if lacking := [target for target in targets_without(each.name, provided) if target not in excused]:
            problem = link_findings.HIDDEN if each.may_be_hidden_by_clang else link_findings.INCOMPLETE
            yield problem, absence(owner, each, lacking)
    yield from absences(file, owner, registered, in_source)


def with_definitions(provided: Provided, files: Sequence[InputFile]) -> Provided:
    """What each target would provide, if no link had lost anything of these files."""
    result: Provided = {}
    for target, names in provided.items():
        modules = filter(None, (unit.module_for(target) for file in files for unit in file.units))
        result[target] = None if names is None else names.union(*(module.defined for module in modules))
    return result


def outdated(linked: Sequence[InputFile], on_line: Sequence[InputFile]) -> Iterator[Offence]:
    """The files that were compiled again after a device link among `linked` took their code.

    `on_line` has the archives' other members too: the host linker does not take one that only device code needs.
    """
    holders = {mark: file for file in linked for mark in file.hip_symbols.defined if mark.startswith(CODE_MARK)}
    if not holders:
        return
    by_origin: dict[str, list[DeviceModule]] = {}
    for file in on_line:
        for unit in file.units:
            for module in unit.modules.values():
                by_origin.setdefault(module.origin, []).append(module)
    for mark, holder in holders.items():
        namesakes = by_origin.get(mark.removeprefix(CODE_MARK).partition("_")[0], [])
        unchanged = [module for module in namesakes if module.code_mark == mark]
        if any(module.file is not holder for module in unchanged):
            continue
        # A copy that the holder carries tells a later compile from another source of the same name.
        for module in namesakes:
            if module.code_mark not in holders and all(_strong(module) & _strong(copy) for copy in unchanged):
                yield link_findings.OUTDATED, f"{module.file.name} is newer than its code in {holder.name}"


def split_variables(links: Mapping[str, Provided]) -> Iterator[Offence]:
    """`links` holds what each device link of the output provides, by its name."""
    owners: dict[str, list[str]] = {}
    for owner, provided in links.items():
        names = names_in(provided)
        for name in sorted(names):
            if not (name.startswith("__") or "." in name or f"{name}.kd" in names):
                owners.setdefault(name, []).append(owner)
    for name, several in owners.items():
        if len(several) > 1:
            yield link_findings.SPLIT_VARIABLE, f"{demangle(name)}, in {' and '.join(several)}"


def _strong(module: DeviceModule) -> set[str]:
    return {name for name, symbol in module.defined.items() if not symbol.weak}
