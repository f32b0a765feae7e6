"""The device link of a program that is finished, from the objects and archives that it was made of.

No host linker can be asked now, so the program itself must say which units it holds: by the names that its
constructors register, which survive stripping, and by its symbols if it has them. What their device code needs
joins as in any link.
"""

from collections.abc import Sequence
from functools import cached_property

from hipcc_py.bundler import archive, bundle, elf
from hipcc_py.bundler.analysis.check import check_binary
from hipcc_py.bundler.analysis.findings import Finding
from hipcc_py.bundler.binary import map_file
from hipcc_py.bundler.bundle import Entry
from hipcc_py.bundler.demangle import demangle
from hipcc_py.bundler.errors import printable, reading
from hipcc_py.bundler.host.constructors import registered_by_constructors
from hipcc_py.bundler.host.offload_entries import registered_by_table
from hipcc_py.bundler.host.registrations import read_registrations
from hipcc_py.bundler.host.wrappers import Wrapper
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.locate import Binary
from hipcc_py.bundler.symbol_names import CUID
from hipcc_py.bundler.targets import TargetId

from .errors import LinkError, report
from .host_linker import HostRun
from .inputs import InputFile, Inputs, Unit
from .jobs import Job, Outcome
from .link import link_device_code
from .request import Driver, Policy
from .resolve import Resolution, Spares, close_over_device_symbols, common_processors
from .verify import Verifier

_GIVE_ALL = "Give --relink every object and archive of its link, as they were then."


class Relink:
    """Reads the program and the inputs, so that a wrong one is refused before a toolchain is needed."""

    def __init__(self, binary: Binary, paths: Sequence[str]) -> None:
        self._name, self._paths, self._inputs = printable(binary.name), list(paths), Inputs()
        self._files = list(dict.fromkeys(file for path in paths for file in self._inputs.files_in(_checked(path))))
        copies: dict[str, Unit] = {}  # an object may be given both loose and in an archive
        for file in sorted(self._files, key=lambda file: file.archive_path is not None):
            for unit in file.units:
                copies.setdefault(unit.id, unit)
        units = [unit for file in self._files for unit in file.units if copies[unit.id] is unit]
        with reading(binary.name, "link it again with hipcc-py"):
            self._program = _Program(binary, units)
            self._wrappers = [place.wrappers for place in binary.places()]
        if not self._wrappers:
            cure = "Link it again with hipcc-py."
            raise LinkError(report(f"{self._name} has no fat binary to put device code into.", [], cure))

    def run(self, keep: Sequence[TargetId], driver: Driver) -> dict[int, list[Entry]]:
        """New entries for each bundle that the inputs went into, by its number."""
        program, replacements, spent = self._program, {}, set[Unit]()
        names = [frozenset(program.names_registered_for(wrappers)) for wrappers in self._wrappers]
        # A template's kernel may be in several bundles, but a unit is in one: that which registers the most.
        for number, wanted in sorted(enumerate(names), key=lambda each: -len(each[1])):
            units = program.units_of(self._wrappers[number], wanted, spent)
            lacking = wanted.difference(*map(_offered, units))
            if names.count(wanted) == 1 and (entries := self._finished_code(wanted)):
                replacements[number] = entries
            elif lost := lacking and lacking & program.lost_from(number):
                summary = f"{self._name} registers these, but no input defines them:"
                raise LinkError(report(summary, map(demangle, sorted(lost)), _GIVE_ALL))
            elif units and not lacking:
                replacements[number] = self._link(units, keep, driver)
                spent.update(filter(_registers, units))
        if not replacements:
            summary = f"no fat binary of {self._name} can be made from just these:"
            raise LinkError(report(summary, map(printable, self._paths), _GIVE_ALL))
        return replacements

    def _finished_code(self, names: frozenset[str]) -> list[Entry] | None:
        """The bundle of the one object, compiled without `-fgpu-rdc`, that registers exactly these names."""
        files = self._finished_files.get(names, [])
        if not names or len(files) != 1:  # static kernels of one name in two files cannot be told apart
            return None
        with files[0].open() as contents:
            bundles = list(contents.fat_binaries())
        return bundles[0].entries if len(bundles) == 1 else None

    @cached_property
    def _finished_files(self) -> dict[frozenset[str], list[InputFile]]:
        found: dict[frozenset[str], list[InputFile]] = {}
        for file in self._files:
            with file.open() as contents:
                if contents.elf and not file.units:
                    found.setdefault(frozenset(each.name for each in read_registrations(contents.elf)), []).append(file)
        return found

    def _link(self, roots: list[Unit], keep: Sequence[TargetId], driver: Driver) -> list[Entry]:
        processors = common_processors(roots)
        requested = keep if all(gpu.processor in processors for gpu in keep) else ()  # spares the work for others
        run = HostRun(Job([]), Outcome(), list(dict.fromkeys(unit.file for unit in roots)), self._paths)
        # A file that `ld -r` joined is taken whole, as the host linker took it.
        units = [unit for file in run.files for unit in file.units]
        joined = close_over_device_symbols(units, Spares(run, self._inputs), requested)
        resolution = Resolution(run, units + [unit for file in joined for unit in file.units], frozenset(), joined)
        verifier = Verifier(Policy(), driver.warn)
        chunks = link_device_code(resolution, requested, Policy(), verifier, driver)
        verifier.conclude()
        return bundle.unpack_bundle(b"".join(chunks))


def _checked(path: str) -> str:
    data = map_file(path)
    if not any(is_kind(data) for is_kind in (elf.is_elf, archive.is_archive, bundle.is_bundle, bitcode.is_bitcode)):
        raise LinkError(f"{printable(path)}: it is neither an object nor an archive; name those that it stands for")
    return path


class _Program:
    """What a linked file tells of the units in it."""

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
        missing = set(wanted).difference(*map(_offered, taken))
        # Of several that define a name, the one whose kernels are all registered is the one that was linked.
        for unit in sorted(units, key=lambda unit: (unit not in self._held, bool(_kernels(unit) - wanted))):
            if not missing.isdisjoint(names := _offered(unit)):
                taken.add(unit)
                missing -= names
        if taken:
            taken.update(unit for unit in held if not _registers(unit))
        return [unit for unit in units if unit in taken]

    def _holds(self, unit: Unit) -> bool:
        if self._has_cuids:
            return _cuid_symbol(unit) in self._symbols
        if not unit.file.archive_path:  # a linker takes every object that it is given
            return True
        strong = unit.file.host_symbols().strong
        return bool(strong) and strong <= self._symbols.keys()


def _cuid_symbol(unit: Unit) -> str:
    return CUID + unit.id


def _offered(unit: Unit) -> set[str]:
    return {name for module in unit.modules.values() for name in module.defined}


def _kernels(unit: Unit) -> set[str]:
    return {each.name for module in unit.modules.values() for each in module.defined.values() if each.kind == "kernel"}


def _registers(unit: Unit) -> bool:
    return unit.file.registers or bool(_kernels(unit))
