"""Checks that on every target, each kernel and variable of every linked unit is in a code object that loads.

Verification reads files. It loads no COMGR, and does not look into shared libraries.
"""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence

from hipcc_py.bundler.base.binary import Chunks, map_file
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.check.bundle_check import check_bundle
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.gpu.releases import format_release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host import wrappers
from hipcc_py.bundler.host.registrations import Registration
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.offload.bundle import Bundle, Entry, entry_target, read_bundles, table_size
from hipcc_py.linker.inputs.device_symbols import Program
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface.errors import raise_all, report
from hipcc_py.linker.interface.request import Policy
from hipcc_py.linker.resolve.resolution import Resolution
from hipcc_py.linker.resolve.target_choice import serves

from . import link_findings
from .linked_output import holds_bundle, missing_names, stray_wrappers
from .registered import (
    Provided,
    absent,
    binds_textures,
    is_left_out_by_source,
    refuse_unreachable_records,
    registrations_of,
    shared_variables,
)

_DEVICE_LINK = "the -fgpu-rdc code"
_SHARED_VARIABLES_SINCE = (6, 0)  # 5.7 aborts, and 6.3 does not


class Verifier:
    """Gathers findings; `conclude` then reports them all at once."""

    def __init__(self, policy: Policy, warn: Callable[[str], None]) -> None:
        self.policy, self._warn = policy, warn
        self._offenders: dict[Finding, list[str]] = {}
        self._targets: dict[str, list[TargetId]] = {}
        self._finished: dict[InputFile, Provided] = {}
        self._bitcode: list[InputFile] = []  # what they register cannot be read until it is compiled
        self._noted: set[str] = set()
        self._off = policy.verify == "off"

    def check_inputs(self, resolution: Resolution, requested: Sequence[TargetId]) -> None:
        """The device code that this link only passes on."""
        if not self._off:
            refuse_unreachable_records(file for file in resolution.files if file not in resolution.holders)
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
        programs = {target: program for target, program in programs.items() if target in provided}
        registered = {file: registrations_of(file) for file in files}
        wanted = {each.name for registrations in registered.values() for each in registrations}
        in_source: Provided = {}
        for target, program in programs.items():
            for unit, module in program.items():
                symbols = (each for each in module.defined.values() if each.kind == "kernel" or each.name in wanted)
                for each in (Registration(*symbol[:2]) for symbol in symbols if symbol.name not in provided[target]):
                    problem = link_findings.HIDDEN if each.may_be_hidden_by_clang else link_findings.LOST
                    self._noted.add(each.name)
                    self._add(problem, absent(str(unit), [each], {target: provided[target]}))
            in_source[target] = provided[target].union(*(module.defined for module in program.values()))
        for file, registrations in registered.items():
            # After `ld -r`, a file may have finished code of its own too.
            own = set[str]().union(*self._finished.get(file, {}).values())
            awaited = [each for each in registrations if each.name not in own]
            if file.units:
                self._note_left_out(file, file.name, awaited, in_source)
            else:
                self._add(link_findings.HOST_ONLY, absent(file.name, awaited, in_source))
        if self.policy.runtime and self.policy.runtime < _SHARED_VARIABLES_SINCE:
            self._add(link_findings.REGISTERED_TWICE, shared_variables(registered))

    def check_output(self, path: str, name: str, bundle: Chunks) -> None:
        """The host linker's work: our bundle is there, each wrapper leads to one, and any that LTO made is sound."""
        has_device_code = bundle or self._bitcode or self._finished
        if self._off or not has_device_code or not os.path.exists(path):  # as after -Wl,--version
            return
        data = map_file(path)
        file = elf.Elf(data) if elf.is_elf(data) else None
        section = file and file.section(FAT_BINARY_SECTION)
        if bundle and not holds_bundle(data, bundle, section.offset if section else 0):
            self._offenders[link_findings.DROPPED] = []
        elif file and not self._has_errors:
            with reading(name, "build its objects again"):
                self._add(link_findings.ASTRAY, stray_wrappers(file))
        if self._bitcode and not self._has_errors:
            self._check_names_from_bitcode(data, name)
        if file and section and not all(each.units for each in self._bitcode):
            with reading(name, "build its objects again"):
                for offset, found in read_bundles(file.contents(section)):
                    label = f"{name}, bundle at offset {offset}"
                    self._check_bundle(label, found)
                    if (targets := _targets_of(found)) not in self._targets.values():
                        self._targets[label] = targets

    def conclude(self) -> None:
        """Give the warnings, and raise if there are errors."""
        distinct = {tuple(targets) for targets in self._targets.values() if targets}
        wanted = {target for targets in distinct for target in targets}
        if not all(SPIRV in available or serves(available, target) for available in distinct for target in wanted):
            self._add(link_findings.DIFFERING, map(self._with_targets, self._targets))
        errors, runtime = [], self.policy.runtime and format_release(self.policy.runtime)
        for problem, offenders in self._offenders.items():
            text = report(problem.cause.format(runtime=runtime), offenders, problem.cure)
            if problem.severity == "error" or self.policy.verify == "strict":
                errors.append(text)
            else:
                self._warn(text)
        raise_all(errors)

    def _check_bundle(self, name: str, bundle: Bundle) -> Provided:
        """Check that each code object loads, and return what each provides."""
        errors, provided = check_bundle(name, bundle, self.policy.runtime)
        for each in errors:
            self._add(link_findings.TOO_NEW if each.kind == "too-new" else link_findings.UNLOADABLE, [each.with_place])
        return {target: names for target, names in provided.items() if names is not None}

    def _check_finished_code(self, files: Sequence[InputFile], requested: Sequence[TargetId]) -> None:
        """Objects compiled without `-fgpu-rdc`, each with a bundle of its own."""
        for file in files:
            with file.open() as contents:
                stored = list(contents.fat_binaries())
                bundles = [self._check_bundle(file.name, bundle) for bundle in stored]
                causes = list(wrappers.faults_in_object(contents.elf)) if contents.elf else []
            self._add(link_findings.UNLOADABLE, (f"{file.name}: {cause}" for cause in causes))
            self._bitcode += [file] if file.has_host_bitcode else []
            for number, found in enumerate(stored):
                self._targets[file.name + (f", bundle {number + 1}" if number else "")] = _targets_of(found)
            if bundles:
                targets = set.intersection(*map(set, bundles))
                self._finished[file] = {each: set().union(*(one[each] for one in bundles)) for each in targets}
            if bundles and not file.units and not file.registers:
                self._note_left_out(file, file.name, registrations_of(file), self._finished[file])
        for name, available in self._targets.items():
            if lacking := [str(target) for target in requested if available and not serves(available, target)]:
                self._add(link_findings.UNSERVED, [f"{self._with_targets(name)} lacks {', '.join(lacking)}"])

    def _check_prelinked_code(self, holders: Mapping[InputFile, InputFile]) -> None:
        """Files whose fat binary is in another input, which `_check_finished_code` has read."""
        for file, holder in holders.items():
            if file.registers and (provided := self._finished.get(holder)):
                owner, registered = f"{file.name} (fat binary in {holder.name})", registrations_of(file)
                in_source = {
                    target: {name for unit in file.units if (each := unit.module_for(target)) for name in each.defined}
                    for target in provided
                }
                for target, names in in_source.items():
                    expected = [each for each in registered if each.name in names]
                    self._add(link_findings.STALE, absent(owner, expected, {target: provided[target]}))
                self._note_left_out(file, owner, registered, {t: provided[t] | in_source[t] for t in provided})

    def _check_names_from_bitcode(self, output: memoryview, name: str) -> None:
        findings = [each for each in missing_names(output, name) if each.symbol not in self._noted]
        owners = {
            symbol: file for file in (self._bitcode if findings else ()) for symbol in file.host_symbols().defined
        }
        for finding in findings:
            symbol = finding.symbol or ""
            owner = owners.get(symbol)
            if finding.kind == "hidden-variable":
                problem = link_findings.HIDDEN
            elif finding.kind == "left-out" or (owner and is_left_out_by_source(symbol, owner)):
                problem = link_findings.LEFT_OUT
            else:
                problem = link_findings.UNBACKED
            self._add(problem, [f"{owner.name if owner else printable(name)}: {demangle(symbol)}"])

    @property
    def _has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self._offenders)

    def _note_left_out(
        self, file: InputFile, owner: str, registered: Sequence[Registration], provided: Provided
    ) -> None:
        for each in registered:
            if absences := list(absent(owner, [each], provided)):
                self._noted.add(each.name)
                if each.kind == "texture" and each.may_be_hidden_by_clang and binds_textures(file):
                    self._add(link_findings.LOST_TEXTURE, absences)
                else:
                    self._add(link_findings.HIDDEN if each.may_be_hidden_by_clang else link_findings.LEFT_OUT, absences)

    def _with_targets(self, name: str) -> str:
        return f"{name} (has {', '.join(map(str, self._targets[name]))})"

    def _add(self, problem: Finding, offenders: Iterable[str]) -> None:
        for offender in offenders:
            self._offenders.setdefault(problem, []).append(offender)


def _targets_of(bundle: Bundle) -> list[TargetId]:
    return sorted(set(filter(None, map(entry_target, bundle.entries))))
