"""Checks the kernels and variables that a link's inputs register."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.offload_entries import unreachable_records
from hipcc_py.bundler.host.registrations import Registration, read_registrations
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface.errors import LinkError, report

from . import link_findings

Provided = dict[TargetId, set[str]]  # the kernels and variables of a bundle's code objects


def registrations_of(file: InputFile) -> list[Registration]:
    with file.open() as contents:
        return file.table_entries + (read_registrations(contents.elf) if contents.elf else [])


def absent(owner: str, expected: Sequence[Registration], provided: Provided) -> Iterable[str]:
    for name, kind in expected:
        if lacking := [str(target) for target in sorted(provided) if name not in provided[target]]:
            yield f"{owner}: {kind} {demangle(name)}, on {', '.join(lacking)}"


def binds_textures(file: InputFile) -> bool:
    return any(
        name.startswith(("hipBindTexture", "hipBindSurface", "hipTexRef")) for name in file.host_symbols().undefined
    )


def is_left_out_by_source(symbol: str, file: InputFile) -> bool:
    return symbol not in file.device_definitions() if file.units else not file.registers


def shared_variables(registered: Mapping[InputFile, Sequence[Registration]]) -> Iterator[str]:
    """Inline and template variables. Of the new driver's records, we register only one for each name."""
    owners: dict[str, list[str]] = {}
    for file, registrations in registered.items():
        for name, kind in () if file.table_entries else registrations:
            if kind == "variable":
                owners.setdefault(name, []).append(file.name)
    return (f"{demangle(name)}, in {' and '.join(files[:2])}" for name, files in owners.items() if len(files) > 1)


def refuse_unreachable_records(files: Iterable[InputFile]) -> None:
    """At once, as the host linker would fail on them with no word of the cause."""
    offenders = []
    for file in filter(lambda file: file.units, files):
        with file.open() as contents:
            offenders += [f"{file.name}: {demangle(name)}" for name in unreachable_records(contents)]
    if offenders:
        raise LinkError(report(link_findings.UNREACHABLE.cause, offenders, link_findings.UNREACHABLE.cure))
