"""Resolves host and device symbols together.

The host linker decides which members the host code needs. Device code may need more: a member that defines a
needed device symbol, or overrides a weak one, joins the link in its archive's place. Its host part comes along, and may
pull in more still.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.llvm.bitcode import BitcodeSymbol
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
    on_line: Sequence[InputFile] = ()  # `files`, and the members that the host linker saw and left out
    has_later_link: bool = False  # the output is an object or an archive

    @property
    def id(self) -> str:
        """Tells this device link from others in the same program."""
        return content_id(encode(" ".join(["link", *(unit.id for unit in self.units)])))

    @property
    def code_marks(self) -> list[str]:
        """The symbols by which a later link sees that a unit has been compiled again since."""
        return sorted({module.code_mark for module in _modules(self.units)}) if self.has_later_link else []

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
    probe = host.probe(output)
    while True:
        prelinked, on_line = Prelinked(probe.files), host.inputs.all_files_in(probe.read)
        holders = prelinked.holders()
        resolution = Resolution(
            probe.files, probe.read, [], prelinked.missing, reasons, holders, prelinked.aliases, on_line
        )
        if not resolution.needs_device_link and not device_only:
            return resolution
        # A file in another fat binary is a spare too if it holds only functions: a second copy does no harm.
        taken = {file for file in probe.files if file.registers or file not in holders}
        spares = Spares(file for file in on_line if file not in taken)
        needed = close_over_device_symbols(prelinked.units, spares, requested)
        joined = {file: reason for file, reason in needed.items() if file not in holders}
        if not joined:
            return resolution._replace(units=prelinked.units + [unit for file in needed for unit in file.units])
        reasons |= joined
        probe = host.probe_with(list(joined), output)


class Spares:
    """The members that the host linker saw and left out, by the device symbols that they define. Read on first use."""

    def __init__(self, files: Iterable[InputFile]) -> None:
        self._files = files

    def definer(self, wanted: BitcodeSymbol, processor: str, must_be_strong: bool) -> InputFile | None:
        """The first with a strong definition, or else with a weak one."""
        modules = self._definitions.get(wanted.name, [])
        fitting = [module for module in modules if module.target.processor == processor]
        candidates = [module for module in fitting if not module.defined[wanted.name].weak]
        if not must_be_strong:
            candidates += fitting
            if not wanted.weak:  # one for another processor: a missing target is the clearer complaint
                candidates += modules
        return candidates[0].file if candidates else None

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
    """Clang links an archive's device code whole, so a weak definition or reference also looks into the archives."""
    processors = {target.processor for target in requested} or common_processors(linked)
    is_strong: dict[tuple[str, str], bool] = {}  # of each definition so far, by symbol and processor
    wishes: deque[tuple[BitcodeSymbol, str, Unit]] = deque()

    def add(unit: Unit) -> None:
        for target, module in unit.modules.items():
            if target.processor not in processors:
                continue
            for symbol in module.symbols:
                if symbol.defined:
                    key = symbol.name, target.processor
                    is_strong[key] = is_strong.get(key, False) or not symbol.weak
                if (symbol.weak or not symbol.defined) and symbol.kind != "lds":
                    wishes.append((symbol, target.processor, unit))

    for unit in linked:
        add(unit)
    joined: dict[InputFile, Reason] = {}
    while wishes:
        symbol, processor, wisher = wishes.popleft()
        if is_strong.get((symbol.name, processor)):
            continue
        file = spares.definer(symbol, processor, must_be_strong=(symbol.name, processor) in is_strong)
        if file and file not in joined:
            joined[file] = Reason(symbol.name, wisher)
            for unit in file.units:
                add(unit)
    return joined


def common_processors(units: Iterable[Unit]) -> set[str]:
    each = [{target.processor for target in unit.modules} for unit in units if unit.has_device_code]
    return set.intersection(*each) if each else set()


def _modules(units: Iterable[Unit]) -> Iterator[DeviceModule]:
    return (module for unit in units for module in unit.modules.values())
