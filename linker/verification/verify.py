"""The promise: on every target, each kernel and variable of every linked unit is in a code object that loads.

Verification reads files. It loads no COMGR, and does not look into shared libraries.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

from hipcc_py.bundler import elf
from hipcc_py.bundler.binary import Chunks, map_file
from hipcc_py.bundler.bundle import Bundle, Entry, is_bundle, read_bundles, table_size
from hipcc_py.bundler.demangle import demangle
from hipcc_py.bundler.errors import reading
from hipcc_py.bundler.host import wrappers
from hipcc_py.bundler.host.image import Image
from hipcc_py.bundler.host.registrations import Registration, read_registrations
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.processors import format_release
from hipcc_py.bundler.targets import TargetId
from hipcc_py.linker.errors import raise_all, report
from hipcc_py.linker.inputs import InputFile
from hipcc_py.linker.request import Policy
from hipcc_py.linker.resolve import Resolution
from hipcc_py.linker.symbols import Program
from hipcc_py.linker.target_choice import serves

from . import problems
from .examine import Provided, examine

_DEVICE_LINK = "the -fgpu-rdc code"
_PIECE = 1 << 24  # bytes compared at a time


class Verifier:
    """Gathers findings; `conclude` then reports them all at once."""

    def __init__(self, policy: Policy, warn: Callable[[str], None]) -> None:
        self._policy, self._warn = policy, warn
        self._offenders: dict[problems.Problem, list[str]] = {}
        self._targets: dict[str, list[TargetId]] = {}
        self._finished: dict[InputFile, Provided] = {}
        self._unseen_bitcode = False
        self._off = policy.verify == "off"

    def check_inputs(self, resolution: Resolution, requested: Sequence[TargetId]) -> None:
        """The device code that this link only passes on."""
        if not self._off:
            self._check_finished_code(resolution.files, requested)
            self._check_prelinked_code(resolution.holders)

    def check_linked_code(
        self, entries: list[Entry], programs: Mapping[TargetId, Program], files: Sequence[InputFile]
    ) -> None:
        """The bundle from the device link, against the units that went in and the files that will register it."""
        if self._off:
            return
        provided = self._check_bundle(_DEVICE_LINK, Bundle(entries, 0, table_size(entries)))
        self._targets[_DEVICE_LINK] = sorted(programs)
        registered = {file: _registrations(file) for file in files}
        wanted = {each.name for registrations in registered.values() for each in registrations}
        in_source: Provided = {}
        for target, program in programs.items():
            for unit, module in program.items():
                symbols = (each for each in module.defined.values() if each.kind == "kernel" or each.name in wanted)
                for each in (Registration(*symbol[:2]) for symbol in symbols if symbol.name not in provided[target]):
                    problem = problems.HIDDEN if each.may_be_hidden_by_clang else problems.LOST
                    self._add(problem, _absent(str(unit), [each], {target: provided[target]}))
            in_source[target] = provided[target].union(*(module.defined for module in program.values()))
        for file, registrations in registered.items():
            if file.units:
                self._note_left_out(file.name, registrations, in_source)
            else:
                self._add(problems.HOST_ONLY, _absent(file.name, registrations, in_source))

    def check_output(self, path: str, name: str, bundle: Chunks) -> None:
        """The host linker's work: our bundle is there, each wrapper leads to one, and any that LTO made is sound."""
        has_device_code = bundle or self._unseen_bitcode or self._finished
        if self._off or not has_device_code or not os.path.exists(path):  # as after -Wl,--version
            return
        data = map_file(path)
        file = elf.Elf(data) if elf.is_elf(data) else None
        section = file and file.section(FAT_BINARY_SECTION)
        if bundle and not _holds(data, bundle, section.offset if section else 0):
            self._offenders[problems.DROPPED] = []
        elif file and problems.UNLOADABLE not in self._offenders:
            with reading(name, "build its objects again"):
                self._add(problems.ASTRAY, _stray_wrappers(file))
        if file and section and self._unseen_bitcode:
            with reading(name, "build its objects again"):
                for offset, found in read_bundles(file.contents(section)):
                    label = f"{name}, bundle at offset {offset}"
                    targets = sorted(self._check_bundle(label, found))
                    if targets not in self._targets.values():
                        self._targets[label] = targets

    def conclude(self) -> None:
        """Warn of doubts, and raise if there are errors."""
        distinct = {tuple(targets) for targets in self._targets.values() if targets}
        if not all(serves(available, target) for available in distinct for other in distinct for target in other):
            self._add(problems.DIFFERING, map(self._with_targets, self._targets))
        errors, runtime = [], self._policy.runtime and format_release(self._policy.runtime)
        for problem, offenders in self._offenders.items():
            text = report(problem.summary.format(runtime=runtime), offenders, problem.cure)
            if not problem.is_doubt or self._policy.verify == "strict":
                errors.append(text)
            else:
                self._warn(text)
        raise_all(errors)

    def _check_bundle(self, name: str, bundle: Bundle) -> Provided:
        """Check that each code object loads, and return what each provides."""
        found, needs, provided = examine(bundle)
        self._add(problems.UNLOADABLE, (f"{name}: {cause}" for cause in found))
        if runtime := self._policy.runtime:
            self._add(problems.TOO_NEW, (f"{name}: {need}" for need in sorted(needs) if need.since > runtime))
        return provided

    def _check_finished_code(self, files: Sequence[InputFile], requested: Sequence[TargetId]) -> None:
        """Objects compiled without `-fgpu-rdc`, each with a bundle of its own."""
        for file in files:
            with file.open() as contents:
                bundles = [self._check_bundle(file.name, bundle) for bundle in contents.fat_binaries()]
                causes = list(wrappers.faults_in_object(contents.elf)) if contents.elf else []
            self._add(problems.UNLOADABLE, (f"{file.name}: {cause}" for cause in causes))
            self._unseen_bitcode |= file.has_host_bitcode and not file.units
            for number, provided in enumerate(bundles):
                self._targets[file.name + (f", bundle {number + 1}" if number else "")] = sorted(provided)
            if bundles:
                targets = set.intersection(*map(set, bundles))
                self._finished[file] = {each: set().union(*(one[each] for one in bundles)) for each in targets}
            if bundles and not file.units and not file.registers:
                self._note_left_out(file.name, _registrations(file), self._finished[file])
        for name, available in self._targets.items():
            if lacking := [str(target) for target in requested if available and not serves(available, target)]:
                self._add(problems.UNSERVED, [f"{self._with_targets(name)} lacks {', '.join(lacking)}"])

    def _check_prelinked_code(self, holders: Mapping[InputFile, InputFile]) -> None:
        """Files whose fat binary is in another input, which `_check_finished_code` has read."""
        for file, holder in holders.items():
            if file.registers and (provided := self._finished.get(holder)):
                owner, registered = f"{file.name} (fat binary in {holder.name})", _registrations(file)
                in_source = {
                    target: {name for unit in file.units if (each := unit.module_for(target)) for name in each.defined}
                    for target in provided
                }
                for target, names in in_source.items():
                    expected = [each for each in registered if each.name in names]
                    self._add(problems.STALE, _absent(owner, expected, {target: provided[target]}))
                self._note_left_out(owner, registered, {t: provided[t] | in_source[t] for t in provided})

    def _note_left_out(self, owner: str, registered: Sequence[Registration], provided: Provided) -> None:
        for each in registered:
            if absences := list(_absent(owner, [each], provided)):
                self._add(problems.HIDDEN if each.may_be_hidden_by_clang else problems.LEFT_OUT, absences)

    def _with_targets(self, name: str) -> str:
        return f"{name} (has {', '.join(map(str, self._targets[name]))})"

    def _add(self, problem: problems.Problem, offenders: Iterable[str]) -> None:
        for offender in offenders:
            self._offenders.setdefault(problem, []).append(offender)


def _registrations(file: InputFile) -> list[Registration]:
    with file.open() as contents:
        return file.table_entries + (read_registrations(contents.elf) if contents.elf else [])


def _absent(owner: str, expected: Sequence[Registration], provided: Provided) -> Iterable[str]:
    for name, kind in expected:
        if lacking := [str(target) for target in sorted(provided) if name not in provided[target]]:
            yield f"{owner}: {kind} {demangle(name)}, on {', '.join(lacking)}"


def _stray_wrappers(file: elf.Elf) -> Iterator[str]:
    if file.header.type == elf.ET_REL or not file.section(wrappers.SECTION):
        return
    for wrapper in wrappers.read_wrappers(Image(file)):
        found = file.data[wrapper.bundle_offset :] if wrapper.bundle_offset is not None else file.data[:0]
        is_elsewhere = wrapper.pointer.address is None or wrapper.magic == wrappers.KPACK_MAGIC
        if not (wrapper.is_valid and (is_elsewhere or is_bundle(found) or elf.is_elf(found))):
            yield f"the wrapper at {wrapper.address:#x}"


def _holds(data: memoryview, bundle: Chunks, hint: int) -> bool:
    """Whether the bundle's bytes are in the file. A linker script may have put them in any section."""
    starts = (match.start() for match in re.compile(re.escape(bytes(bundle[0]))).finditer(data, hint))
    parts = [memoryview(chunk)[at : at + _PIECE] for chunk in bundle for at in range(0, len(chunk), _PIECE)]
    pieces = list(zip(accumulate(map(len, parts), initial=0), parts, strict=False))
    # Views compare byte by byte, bytes by memcmp.
    return any(all(bytes(data[at + to :][: len(piece)]) == bytes(piece) for to, piece in pieces) for at in starts)
