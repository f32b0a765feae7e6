"""Checks that on every target, each kernel and variable of every linked unit is in a code object that loads.

The inputs are judged first, as a fault is best told by the input that has it. `check` of the output has the last word.
Verification reads files, and loads no COMGR.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from hipcc_py.bundler.base.binary import Chunks, map_file
from hipcc_py.bundler.base.errors import NewerFormat
from hipcc_py.bundler.check.bundle_check import Provided, check_bundle, names_in
from hipcc_py.bundler.check.check import Check
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host import wrappers
from hipcc_py.bundler.host.registrations import Registration
from hipcc_py.bundler.offload.bundle import Bundle, Entry, table_size
from hipcc_py.linker.inputs.device_symbols import Program
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface.request import Policy
from hipcc_py.linker.resolve.resolution import Resolution

from . import earlier_links, link_findings, registered, served_targets, shared_libraries
from .linked_output import findings_of_check, holds_bundle
from .offenders import Offence, Offenders

_DEVICE_LINK = "the -fgpu-rdc code"
_SHARED_VARIABLES_SINCE = (6, 0)  # 5.7 aborts, and 6.3 does not


class Verifier:
    """Gathers findings; `conclude` then reports them all at once."""

    def __init__(self, policy: Policy, requested: Sequence[TargetId], warn: Callable[[str], None]) -> None:
        self.policy, self._requested, self._warn = policy, requested, warn
        self._off = policy.verify == "off"
        self._offenders = Offenders(policy)
        self._finished: dict[InputFile, Provided] = {}
        self._device_links: dict[str, Provided] = {}
        self._targets: dict[str, list[TargetId]] = {}  # of the inputs with finished code
        self._linked_targets: list[TargetId] = []
        self._judged: set[str] = set()  # registered names
        self._bitcode: list[InputFile] = []  # whose bundles and names cannot be read until it is compiled

    def check_inputs(self, resolution: Resolution) -> None:
        """The device code that this link only passes on."""
        if self._off:
            return
        registered.refuse_unreachable_records(file for file in resolution.files if file not in resolution.holders)
        self._bitcode = [file for file in resolution.files if file.has_host_bitcode]
        for file in resolution.files:
            self._offenders.add(self._finished_code(file))
        for file, holder in resolution.holders.items():
            if provided := self._finished.get(holder):
                self._device_links[holder.name] = provided
                self._note(registered.registrations_of(file))
                self._offenders.add(earlier_links.incomplete(file, holder, provided))
        self._offenders.add(earlier_links.outdated(resolution.files, resolution.on_line))

    def check_linked_code(
        self, entries: list[Entry], programs: Mapping[TargetId, Program], files: Sequence[InputFile]
    ) -> None:
        """The bundle from the device link, against the units that went in and the files that will register it."""
        if self._off:
            return
        provided = self._check_bundle(_DEVICE_LINK, Bundle(entries, 0, table_size(entries)))
        self._device_links[_DEVICE_LINK], self._linked_targets = provided, sorted(programs)
        registrations = {file: self._note(registered.registrations_of(file)) for file in files}
        self._offenders.add(self._lost_by_the_link(programs, provided))
        units = (unit for program in programs.values() for unit in program)
        in_source = earlier_links.with_definitions(provided, list(dict.fromkeys(unit.file for unit in units)))
        for file, own in registrations.items():
            self._offenders.add(self._absent_from_source(file, own, provided, in_source))
            self._offenders.add(registered.sizeless_variables(file, own))
        if self.policy.runtime and self.policy.runtime < _SHARED_VARIABLES_SINCE:
            self._offenders.add(registered.shared_variables(registrations))

    def check_output(self, path: str, name: str, bundle: Chunks, read: Iterable[str]) -> None:
        """The host linker's work. `read` are the files that it opened."""
        if self._off or self._offenders.stop_the_link or not os.path.exists(path):  # as after -Wl,--version
            return
        output = Binary(map_file(path), name)
        if bundle and not holds_bundle(output, bundle):
            self._offenders.add([(link_findings.DROPPED, "")])
        if output.host is None:  # as with --oformat=binary
            return
        # Only the bundles that LTO made are still to be held to the runtime.
        check = Check(output, self._requested, self.policy.runtime if self._bitcode else None, must_serve=False)
        self._offenders.add(findings_of_check(check, self._offenders.kinds, self._judged, self._bitcode))
        for number, targets in enumerate(check.own_targets):
            if self._bitcode and targets and sorted(targets) not in (self._linked_targets, *self._targets.values()):
                self._targets[f"{name}, bundle {number + 1}"] = sorted(targets)
        for library in shared_libraries.libraries_with_device_code(read):
            self._offenders.add(shared_libraries.name_clashes(output, library))
            if wanted := self._requested or self._linked_targets:
                self._offenders.add(shared_libraries.unserved(library, wanted))

    def conclude(self) -> None:
        """Give the warnings, and raise if there are errors."""
        self._offenders.add(served_targets.unserved(self._targets, self._requested, self._linked_targets))
        if "no-code-for-gpu" not in self._offenders.kinds:
            linked = {_DEVICE_LINK: self._linked_targets} if self._linked_targets else {}
            self._offenders.add(served_targets.differing(self._targets | linked))
        if len(self._device_links) > 1:
            self._offenders.add(earlier_links.split_variables(self._device_links))
        self._offenders.conclude(self._warn)

    def _check_bundle(self, name: str, bundle: Bundle) -> Provided:
        """Check that each code object loads, and return what each provides."""
        errors, provided = check_bundle(name, bundle, self.policy.runtime, self._requested)
        self._offenders.add([(link_findings.of_bundle(each), each.with_place) for each in errors])
        return provided

    def _finished_code(self, file: InputFile) -> Iterator[Offence]:
        """An object compiled without `-fgpu-rdc` has a bundle of its own, or after `ld -r` several."""
        try:
            with file.open() as contents:
                stored = list(contents.fat_binaries())
                causes = list(wrappers.faults_in_object(contents.elf)) if contents.elf else []
        except NewerFormat as error:
            yield link_findings.UNREAD, str(error)
            return
        yield from ((link_findings.UNLOADABLE, f"{file.name}: {cause}") for cause in causes)
        if not stored:
            return
        bundles = [self._check_bundle(file.name, bundle) for bundle in stored]
        provided = self._finished[file] = _merged(bundles)
        if targets := sorted({target for bundle in stored for target in served_targets.targets_of(bundle)}):
            self._targets[file.name] = targets
        if len(bundles) > 1:
            parts = {f"{file.name}, bundle {number}": sorted(each) for number, each in enumerate(bundles, 1) if each}
            yield from served_targets.differing(parts)
        # Which of several bundles a name belongs to shows only in the output.
        elif not file.units and not file.registers:
            own = self._note(registered.registrations_of(file))
            yield from registered.absences(file, file.name, own, provided)
            yield from registered.sizeless_variables(file, own)

    def _lost_by_the_link(self, programs: Mapping[TargetId, Program], provided: Provided) -> Iterator[Offence]:
        for target, program in programs.items():
            if (names := provided.get(target)) is None:
                continue
            for unit, module in program.items():
                for symbol in module.defined.values():
                    each = Registration(symbol.name, symbol.kind)
                    is_wanted = symbol.kind == "kernel" or symbol.name in self._judged
                    if is_wanted and symbol.name not in names and not each.may_be_hidden_by_clang:
                        yield link_findings.LOST, registered.absence(str(unit), each, [target])

    def _absent_from_source(
        self, file: InputFile, own: Sequence[Registration], provided: Provided, in_source: Provided
    ) -> Iterator[Offence]:
        finished = names_in(self._finished.get(file, {}))  # after `ld -r`, a file may have finished code too
        awaited = [each for each in own if each.name not in finished]
        if file.units:
            hideable = [each for each in awaited if each.may_be_hidden_by_clang]
            others = [each for each in awaited if not each.may_be_hidden_by_clang]
            yield from registered.absences(file, file.name, hideable, provided)
            yield from registered.absences(file, file.name, others, in_source)
            return
        for each in awaited:
            if lacking := registered.targets_without(each.name, in_source):
                yield link_findings.HOST_ONLY, registered.absence(file.name, each, lacking)

    def _note(self, registrations: list[Registration]) -> list[Registration]:
        self._judged.update(each.name for each in registrations)
        return registrations


def _merged(bundles: Sequence[Provided]) -> Provided:
    merged: Provided = {}
    for bundle in bundles:
        for target, names in bundle.items():
            known = merged.get(target, set())
            merged[target] = None if known is None or names is None else known | names
    return merged
