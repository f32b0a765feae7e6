"""Checks the kernels and variables that a link's inputs register."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.check.bundle_check import Provided, names_in
from hipcc_py.bundler.check.counterparts import Counterparts
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.offload_entries import unreachable_records
from hipcc_py.bundler.host.registrations import Registration, read_registrations, used_by_host_code
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface.errors import LinkError, report

from . import link_findings
from .offenders import Offence

_BINDING_TEXTURES = ("hipBindTexture", "hipBindSurface", "hipTexRef")


def registrations_of(file: InputFile) -> list[Registration]:
    with file.open() as contents:
        return file.table_entries + (read_registrations(contents.elf) if contents.elf else [])


def targets_without(name: str, provided: Provided) -> list[TargetId]:
    return sorted(target for target, names in provided.items() if names is not None and name not in names)


def absence(owner: str, registration: Registration, targets: Sequence[TargetId]) -> str:
    return f"{owner}: {registration.kind} {demangle(registration.name)}, on {', '.join(map(str, targets))}"


def absences(file: InputFile, owner: str, registered: Sequence[Registration], provided: Provided) -> Iterator[Offence]:
    """What a file registers and its device code lacks."""
    needed = (each for each in registered if not each.is_profile_counter)
    missing = {each: lacking for each in needed if (lacking := targets_without(each.name, provided))}
    if not missing:
        return
    on_device = file.device_definitions().keys() or names_in(provided)
    counterparts = Counterparts(on_device - {each.name for each in registered})
    for each, lacking in missing.items():
        offender = absence(owner, each, lacking)
        if each.may_be_hidden_by_clang:
            if not _is_asked_for(each, file):
                yield link_findings.HIDDEN, offender
            else:
                yield link_findings.LOST_TEXTURE if each.kind == "texture" else link_findings.HIDDEN_AND_USED, offender
        elif len(lacking) < len(provided):
            yield link_findings.LEFT_OUT, offender
        elif instead := counterparts.of(each.name):
            yield link_findings.RENAMED, f"{offender}; the device has {instead}"
        else:
            yield link_findings.ON_NO_TARGET, offender


def _is_asked_for(registration: Registration, file: InputFile) -> bool:
    """Whether the file's host code has the runtime look it up."""
    imported = file.host_symbols().undefined
    if registration.kind == "texture":
        return any(name.startswith(_BINDING_TEXTURES) for name in imported)
    if not any(name.startswith("hip") and "Symbol" in name for name in imported):
        return False
    with file.open() as contents:
        return contents.elf is not None and used_by_host_code(contents.elf, registration.host_name)


def shared_variables(registered: Mapping[InputFile, Sequence[Registration]]) -> Iterator[Offence]:
    """Inline and template variables. Of the new driver's records, we register only one for each name."""
    owners: dict[str, list[str]] = {}
    for file in registered:
        if not file.table_entries:
            for name, kind in registered[file]:
                if kind == "variable":
                    owners.setdefault(name, []).append(file.name)
    for name, files in owners.items():
        if len(files) > 1:
            yield link_findings.REGISTERED_TWICE, f"{demangle(name)}, in {' and '.join(files[:2])}"


def sizeless_variables(file: InputFile, registered: Sequence[Registration]) -> Iterator[Offence]:
    """The runtime knows a variable by its address on the host."""
    variables = {each.host_name for each in registered if each.kind == "variable"}
    with file.open() as contents:
        symbols = contents.elf.symbols if variables and contents.elf else []
    for symbol in symbols:
        if symbol.name in variables and symbol.defined and symbol.type == elf.STT_OBJECT and not symbol.size:
            yield link_findings.SIZELESS, f"{file.name}: {demangle(symbol.name)}"


def refuse_unreachable_records(files: Iterable[InputFile]) -> None:
    """At once, as the host linker would fail on them with no word of the cause."""
    offenders = []
    for file in filter(lambda file: file.units, files):
        with file.open() as contents:
            offenders += [f"{file.name}: {demangle(name)}" for name in unreachable_records(contents)]
    if offenders:
        raise LinkError(report(link_findings.UNREACHABLE.cause, offenders, link_findings.UNREACHABLE.cure))
