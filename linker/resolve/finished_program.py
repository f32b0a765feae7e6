"""Finds which units a program was linked from.

No host linker can be asked any more, so the program itself must say: by the names that its constructors register,
which survive stripping, and by its symbols if it has them.
"""

from collections.abc import Sequence
from functools import cached_property

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.base.symbol_names import CUID
from hipcc_py.bundler.check.check import check_binary
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.host.constructors import registered_by_constructors
from hipcc_py.bundler.host.offload_entries import registered_by_table
from hipcc_py.bundler.host.wrappers import Wrapper
from hipcc_py.linker.inputs.objects import Unit
from hipcc_py.linker.interface.errors import LinkError, report


class FinishedProgram:
    def __init__(self, binary: Binary, units: list[Unit]) -> None:
        if binary.image is None:
            cure = "--relink is for a program or shared library; link objects with hipcc-py itself."
            raise LinkError(report(f"{printable(binary.name)} is not linked.", [], cure))
        self._binary, file = binary, binary.image.elf
        symbols = (*file.symbols, *file.symbol_table(elf.SHT_DYNSYM))
        self._symbols = {symbol.name: symbol.value for symbol in symbols if symbol.defined}
        self._by_wrapper: dict[int, set[str]] = {}
        for wrapper, registration in registered_by_constructors(binary.image, {w.address for w in binary.wrappers}):
            self._by_wrapper.setdefault(wrapper, set()).add(registration.name)
        self._by_table = {registration.name for registration in registered_by_table(binary.image)}
        self._units = units
        self._has_cuids = any(_cuid_symbol(unit) in self._symbols for unit in self._units)
        self._held = {unit for unit in self._units if self._holds(unit)}

    def lost_from(self, number: int) -> set[str]:
        """The names that are registered for this bundle, and that it lacks."""
        return {each.symbol for each in self._losses if each.symbol and number in (each.bundles or [number])}

    @cached_property
    def _losses(self) -> list[Finding]:
        return [finding for finding in check_binary(self._binary) if finding.kind == "lost"]

    def names_registered_for(self, wrappers: Sequence[Wrapper]) -> set[str]:
        own = set[str]().union(*(self._by_wrapper.get(wrapper.address, ()) for wrapper in wrappers))
        return own or self._by_table

    def units_of(self, wrappers: Sequence[Wrapper], wanted: frozenset[str], spent: set[Unit]) -> list[Unit]:
        """The units whose host code is in the program and registers this bundle, and those that register nothing."""
        addresses = {wrapper.pointer.address for wrapper in wrappers}
        units = [unit for unit in self._units if unit not in spent]
        held = [unit for unit in units if unit in self._held]
        taken = {unit for unit in held if self._symbols.get(unit.fat_binary_symbol, -1) in addresses}
        missing = set(wanted).difference(*map(offered_names, taken))
        # Of several that define a name, the one whose kernels are all registered is the one that was linked.
        for unit in sorted(units, key=lambda unit: (unit not in self._held, bool(_kernels(unit) - wanted))):
            if not missing.isdisjoint(names := offered_names(unit)):
                taken.add(unit)
                missing -= names
        if taken:
            taken.update(unit for unit in held if not registers(unit))
        return [unit for unit in units if unit in taken]

    def _holds(self, unit: Unit) -> bool:
        if self._has_cuids:
            return _cuid_symbol(unit) in self._symbols
        if not unit.file.archive_path:  # a linker takes every object that it is given
            return True
        strong = unit.file.host_symbols().strong
        return bool(strong) and strong <= self._symbols.keys()


def offered_names(unit: Unit) -> set[str]:
    return {name for module in unit.modules.values() for name in module.defined}


def registers(unit: Unit) -> bool:
    return unit.file.registers or bool(_kernels(unit))


def _cuid_symbol(unit: Unit) -> str:
    return CUID + unit.id


def _kernels(unit: Unit) -> set[str]:
    return {each.name for module in unit.modules.values() for each in module.defined.values() if each.kind == "kernel"}
