"""One resolution for host and device symbols.

The host linker decides which members the host code needs. Device code may need more: a member that defines a
needed device symbol joins the link wherever its archive stands, host part included, which may pull in more still.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.binary import encode
from hipcc_py.bundler.targets import TargetId

from .host_linker import HostLinker, HostRun
from .inputs import DeviceModule, InputFile, Inputs, Unit
from .prelinked import Prelinked
from .unit_symbols import digest


class Reason(NamedTuple):
    """Why a member joined for its device code."""

    symbol: str
    needed_by: Unit


class Resolution(NamedTuple):
    probe: HostRun
    units: list[Unit]  # whose device code is to be linked, in link order
    missing: frozenset[str]  # the symbols of HIP's constructors that no input defines
    reasons: dict[InputFile, Reason]
    holders: Mapping[InputFile, InputFile] = {}  # for a file that was device-linked before, who has its fat binary
    aliases: Mapping[str, str] = {}  # missing symbols that another one stands in for

    @property
    def files(self) -> list[InputFile]:
        return self.probe.files

    @property
    def id(self) -> str:
        """Tells this device link from others in the same program."""
        return digest(encode(" ".join(["link", *(unit.id for unit in self.units)])))

    @property
    def needs_device_link(self) -> bool:
        return bool(self.registering_files)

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
        resolution = Resolution(probe, [], prelinked.missing, reasons, prelinked.holders(), prelinked.aliases)
        if not resolution.needs_device_link and not device_only:
            return resolution
        needed = close_over_device_symbols(prelinked.units, Spares(probe, host.inputs, resolution.holders), requested)
        joined = {file: reason for file, reason in needed.items() if file not in resolution.holders}
        if not joined:
            return resolution._replace(units=prelinked.units + [unit for file in needed for unit in file.units])
        reasons |= joined
        host.force(list(joined))


class Spares:
    """The members that the host linker saw and left out, by the device symbols that they define.

    Files in another fat binary count too if they hold only functions, of which a second copy does no harm.
    """

    def __init__(self, probe: HostRun, inputs: Inputs, linked_before: Iterable[InputFile] = ()) -> None:
        self._probe, self._inputs = probe, inputs
        self._reusable = {file for file in linked_before if not file.registers}

    def definer(self, symbol: str, processor: str) -> InputFile | None:
        """The first that has it for this processor, or else for any: a missing target is the better complaint."""
        modules = self._definitions.get(symbol, [])
        fitting = [module for module in modules if module.target.processor == processor]
        return (fitting or modules)[0].file if modules else None

    @cached_property
    def _definitions(self) -> dict[str, list[DeviceModule]]:
        taken = set(self._probe.files) - self._reusable
        files = dict.fromkeys(file for path in self._probe.read for file in self._inputs.files_in(path))
        definitions: dict[str, list[DeviceModule]] = {}
        for module in _modules(unit for file in files if file not in taken for unit in file.units):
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
