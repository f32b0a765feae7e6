"""Resolves host and device symbols together.

The host linker decides which members the host code needs. Device code may need more: a member that defines a
needed device symbol joins the link wherever its archive stands, host part included, which may pull in more still.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.linker.host.host_linker import HostLinker
from hipcc_py.linker.inputs.objects import DeviceModule, InputFile, Unit
from hipcc_py.linker.inputs.unit_symbols import content_id

from .prelinked import Prelinked


class Reason(NamedTuple):
    """Why a member joined for its device code."""

    symbol: str
    needed_by: Unit


class Resolution(NamedTuple):
    files: list[InputFile]  # the objects and members that the host linker takes, in order
    read: list[str]  # every file that it opens
    units: list[Unit]  # whose device code is to be linked, in link order
    missing: frozenset[str]  # the symbols of HIP's constructors that no input defines
    reasons: dict[InputFile, Reason]
    holders: Mapping[InputFile, InputFile] = {}  # for a file that was device-linked before, who has its fat binary
    aliases: Mapping[str, str] = {}  # missing symbols that another one stands in for

    @property
    def id(self) -> str:
        """Tells this device link from others in the same program."""
        return content_id(encode(" ".join(["link", *(unit.id for unit in self.units)])))

    @property
    def needs_device_link(self) -> bool:
        return bool(self.units or self.registering_files)

    @property
    def registering_files(self) -> list[InputFile]:
        """The files whose constructors will register the bundle that this link makes."""
        return [file for file in self.files if file.registers and file not in self.holders]


def resolve(host: HostLinker, output: str, requested: Sequence[TargetId], device_only: bool = False) -> Resolution:
    """With `device_only`, device code is wanted even if no host code registers it."""
    reasons: dict[InputFile, Reason] = {}
    while True:
        probe = host.probe(output)
        prelinked = Prelinked(probe.files)
        holders = prelinked.holders()
        resolution = Resolution(probe.files, probe.read, [], prelinked.missing, reasons, holders, prelinked.aliases)
        if not resolution.needs_device_link and not device_only:
            return resolution
        # A file in another fat binary is a spare too if it holds only functions: a second copy does no harm.
        taken = {file for file in probe.files if file.registers or file not in holders}
        spares = Spares(file for file in host.inputs.all_files_in(probe.read) if file not in taken)
        needed = close_over_device_symbols(prelinked.units, spares, requested)
        joined = {file: reason for file, reason in needed.items() if file not in holders}
        if not joined:
            return resolution._replace(units=prelinked.units + [unit for file in needed for unit in file.units])
        reasons |= joined
        host.force(list(joined))


class Spares:
    """The members that the host linker saw and left out, by the device symbols that they define. Read on first use."""

    def __init__(self, files: Iterable[InputFile]) -> None:
        self._files = files

    def definer(self, symbol: str, processor: str) -> InputFile | None:
        """The first that has it for this processor, or else for any: a missing target is the better complaint."""
        modules = self._definitions.get(symbol, [])
        fitting = [module for module in modules if module.target.processor == processor]
        return (fitting or modules)[0].file if modules else None

    @cached_property
    def _definitions(self) -> dict[str, list[DeviceModule]]:
        definitions: dict[str, list[DeviceModule]] = {}
        for module in _modules(unit for file in self._files for unit in file.units):
            for name in module.defined:
                definitions.setdefault(name, []).append(module)
        return definitions


def close_over_device_symbols(
    linked: list[Unit], spares: Spares, requested: Sequence[TargetId]
) -> dict[InputFile, Reason]:
    processors = {target.processor for target in requested} or common_processors(linked)
    defined: set[tuple[str, str]] = set()
    needs: deque[tuple[str, str, Unit]] = deque()

    def add(unit: Unit) -> None:
        for target, module in unit.modules.items():
            if target.processor in processors:
                defined.update((name, target.processor) for name in module.defined)
                needs.extend((name, target.processor, unit) for name in module.needed)

    for unit in linked:
        add(unit)
    joined: dict[InputFile, Reason] = {}
    while needs:
        symbol, processor, needer = needs.popleft()
        if (symbol, processor) not in defined and (file := spares.definer(symbol, processor)) and file not in joined:
            joined[file] = Reason(symbol, needer)
            for unit in file.units:
                add(unit)
    return joined


def common_processors(units: Iterable[Unit]) -> set[str]:
    each = [{target.processor for target in unit.modules} for unit in units if unit.has_device_code]
    return set.intersection(*each) if each else set()


def _modules(units: Iterable[Unit]) -> Iterator[DeviceModule]:
    return (module for unit in units for module in unit.modules.values())
