"""Runs the device link of a finished program again, from the objects and archives that it was made of.

The program tells which units it holds. What their device code needs joins as in any link.
"""

from collections.abc import Sequence
from functools import cached_property

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.elf import archive, elf
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.registrations import read_registrations
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.offload import bundle
from hipcc_py.bundler.offload.bundle import Entry

from .inputs.inputs import Inputs
from .inputs.objects import InputFile, Unit
from .interface.errors import LinkError, report
from .interface.protocols import Driver
from .interface.request import Policy
from .link import link_device_code
from .resolve.finished_program import FinishedProgram, offered_names, registers
from .resolve.resolution import Resolution, Spares, close_over_device_symbols, common_processors
from .verification.verify import Verifier

_GIVE_ALL = "Give --relink every object and archive of its link, as they were then."


class Relink:
    """Reads the program and the inputs, so that a wrong one is refused before a toolchain is needed."""

    def __init__(self, binary: Binary, paths: Sequence[str]) -> None:
        self._name, self._paths = printable(binary.name), list(paths)
        self._files = Inputs().all_files_in(map(_checked, paths))
        copies: dict[str, Unit] = {}  # an object may be given both loose and in an archive
        for file in sorted(self._files, key=lambda file: file.archive_path is not None):
            for unit in file.units:
                copies.setdefault(unit.id, unit)
        units = [unit for file in self._files for unit in file.units if copies[unit.id] is unit]
        with reading(binary.name, "link it again with hipcc-py"):
            self._program = FinishedProgram(binary, units)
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
            lacking = wanted.difference(*map(offered_names, units))
            if names.count(wanted) == 1 and (entries := self._finished_code(wanted)):
                replacements[number] = entries
            elif lost := lacking and lacking & program.lost_from(number):
                summary = f"{self._name} registers these, but no input defines them:"
                raise LinkError(report(summary, map(demangle, sorted(lost)), _GIVE_ALL))
            elif units and not lacking:
                replacements[number] = self._link(units, keep, driver)
                spent.update(filter(registers, units))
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
        files = dict.fromkeys(unit.file for unit in roots)
        # A file that `ld -r` joined is taken whole, as the host linker took it.
        units = [unit for file in files for unit in file.units]
        joined = close_over_device_symbols(units, Spares(file for file in self._files if file not in files), requested)
        units += (unit for file in joined for unit in file.units)
        resolution = Resolution(list(files), self._paths, units, frozenset(), joined)
        verifier = Verifier(Policy(), requested, driver.warn)
        chunks = link_device_code(resolution, requested, verifier, driver)
        verifier.conclude()
        return bundle.unpack_bundle(b"".join(chunks))


def _checked(path: str) -> str:
    data = map_file(path)
    if not any(is_kind(data) for is_kind in (elf.is_elf, archive.is_archive, bundle.is_bundle, bitcode.is_bitcode)):
        raise LinkError(f"{printable(path)}: it is neither an object nor an archive; name those that it stands for")
    return path
