"""The promise: on every target, each kernel and variable of every linked unit is in a code object that loads.

What can only be a mistake is an error. What may be intended is a doubt: a warning, or an error when strict.
Verification reads files. It loads no COMGR, and does not look into shared libraries.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate

from hipcc_py.bundler import elf
from hipcc_py.bundler.binary import Chunks, map_file
from hipcc_py.bundler.bundle import Bundle, Entry, read_bundles, table_size
from hipcc_py.bundler.demangle import demangle
from hipcc_py.bundler.errors import reading
from hipcc_py.bundler.host.registrations import Registration, read_registrations
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.targets import TargetId

from .errors import raise_all, report
from .examine import UNLOADABLE, Provided, examine
from .inputs import InputFile
from .request import Policy
from .symbols import Program
from .target_choice import serves

_DEVICE_LINK = "the -fgpu-rdc code"
_PIECE = 1 << 24  # bytes compared at a time
# Each problem: whether it is an error, its summary, and its cure.
_PROBLEMS = {
    "unloadable": (True, *UNLOADABLE),
    "lost": (
        True,
        "the device link lost kernels or variables:",
        "Check -Xoffload-linker and -mllvm options for one that hides or removes symbols.",
    ),
    "host-only": (
        True,
        "these kernels and variables have no device code:",
        "Compile the file without --cuda-host-only, or link its device code too.",
    ),
    "stale": (
        True,
        "these inputs count as device-linked, but their fat binary lacks some of their code:",
        "Repeat that device link with the present objects, or leave its output out of this link.",
    ),
    "dropped": (
        True,
        "the host linker left the device code out of the output.",
        f"Keep the section {FAT_BINARY_SECTION} in the linker script.",
    ),
    "left-out": (
        False,
        "the host registers these, but the source leaves them out of the device code:",
        "Using one on that target aborts the program. Put the #if inside the kernel, not around it.",
    ),
    "hidden": (
        False,
        "the host registers these variables, but clang hides them from the runtime:",
        "If host code uses one, it aborts the program. Make that one a plain variable in a named namespace.",
    ),
    "differing": (
        False,
        "the inputs are built for different targets, so a GPU may find only some of the kernels:",
        "Compile them all with the same --offload-arch.",
    ),
    "unserved": (
        False,
        "the link names targets that these inputs, compiled without -fgpu-rdc, were not built for:",
        "Give the same --offload-arch when compiling.",
    ),
    "too-new": (
        False,
        "the HIP runtime being linked, {runtime}, is too old for this device code:",
        "Set HIP_LIB_PATH to a newer runtime, or build with an older -mcode-object-version or target.",
    ),
}


class Verifier:
    """Gathers findings; `conclude` then reports them all at once."""

    def __init__(self, policy: Policy, warn: Callable[[str], None]) -> None:
        self._policy, self._warn = policy, warn
        self._offenders: dict[str, list[str]] = {}
        self._targets: dict[str, list[TargetId]] = {}
        self._finished: dict[InputFile, Provided] = {}
        self._unseen_bitcode = False
        self._off = policy.verify == "off"

    def check_bundle(self, name: str, bundle: Bundle) -> Provided:
        """Check that each code object loads, and return what each provides."""
        found, needs, provided = examine(name, bundle)
        self._add("unloadable", (f"{name}: {cause}" for cause in found))
        if runtime := self._policy.runtime:
            self._add("too-new", (f"{name}: {need}" for need in sorted(needs) if need.since > runtime))
        return provided

    def check_entries(self, name: str, entries: list[Entry]) -> Provided:
        return self.check_bundle(name, Bundle(entries, 0, table_size(entries)))

    def check_finished_code(self, files: Sequence[InputFile], requested: Sequence[TargetId]) -> None:
        """Objects compiled without `-fgpu-rdc`, each with a bundle of its own."""
        for file in () if self._off else files:
            with file.open() as contents:
                bundles = [self.check_bundle(file.name, bundle) for bundle in contents.fat_binaries()]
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
                self._add("unserved", [f"{name} (has {', '.join(map(str, available))}) lacks {', '.join(lacking)}"])

    def check_prelinked_code(self, holders: Mapping[InputFile, InputFile]) -> None:
        """Files whose fat binary is in another input, which `check_finished_code` has read."""
        for file, holder in holders.items():
            if file.registers and (provided := self._finished.get(holder)):
                owner, registered = f"{file.name} (fat binary in {holder.name})", _registrations(file)
                in_source = {
                    target: {name for unit in file.units if (each := unit.module_for(target)) for name in each.defined}
                    for target in provided
                }
                for target, names in in_source.items():
                    expected = [each for each in registered if each.name in names]
                    self._add("stale", _absent(owner, expected, {target: provided[target]}))
                self._note_left_out(owner, registered, {t: provided[t] | in_source[t] for t in provided})

    def check_linked_code(
        self, entries: list[Entry], programs: Mapping[TargetId, Program], files: Sequence[InputFile]
    ) -> None:
        """The bundle from the device link, against the units that went in and the files that will register it."""
        if self._off:
            return
        provided = self.check_entries(_DEVICE_LINK, entries)
        self._targets[_DEVICE_LINK] = sorted(programs)
        registered = {file: _registrations(file) for file in files}
        wanted = {each.name for registrations in registered.values() for each in registrations}
        in_source: Provided = {}
        for target, program in programs.items():
            for unit, module in program.items():
                symbols = (each for each in module.defined.values() if each.kind == "kernel" or each.name in wanted)
                for each in (Registration(*symbol[:2]) for symbol in symbols if symbol.name not in provided[target]):
                    problem = "hidden" if each.may_be_hidden_by_clang else "lost"
                    self._add(problem, _absent(str(unit), [each], {target: provided[target]}))
            in_source[target] = provided[target].union(*(module.defined for module in program.values()))
        for file, registrations in registered.items():
            if file.units:
                self._note_left_out(file.name, registrations, in_source)
            else:
                self._add("host-only", _absent(file.name, registrations, in_source))

    def check_output(self, path: str, name: str, bundle: Chunks | None) -> None:
        """The host linker's work: our bundle is there, and so are sound ones from any bitcode that it compiled."""
        if self._off or not (bundle or self._unseen_bitcode):
            return
        data = map_file(path)
        section = elf.Elf(data).section(FAT_BINARY_SECTION) if elf.is_elf(data) else None
        if bundle and not _holds(data, bundle, section.offset if section else 0):
            self._offenders["dropped"] = []
        if section and self._unseen_bitcode:
            with reading(name, "build its objects again"):
                for offset, found in read_bundles(elf.Elf(data).contents(section)):
                    label = f"{name}, bundle at offset {offset}"
                    targets = sorted(self.check_bundle(label, found))
                    if targets not in self._targets.values():
                        self._targets[label] = targets

    def conclude(self) -> None:
        """Warn of doubts, and raise if there are errors."""
        distinct = {tuple(targets) for targets in self._targets.values() if targets}
        if not all(serves(available, target) for available in distinct for other in distinct for target in other):
            self._add("differing", (f"{name} (has {', '.join(map(str, t))})" for name, t in self._targets.items()))
        errors = []
        for problem, offenders in self._offenders.items():
            is_error, summary, cure = _PROBLEMS[problem]
            text = report(summary.format(runtime=".".join(map(str, self._policy.runtime or ()))), offenders, cure)
            if is_error or self._policy.verify == "strict":
                errors.append(text)
            else:
                self._warn(text)
        raise_all(errors)

    def _note_left_out(self, owner: str, registered: Sequence[Registration], provided: Provided) -> None:
        for each in registered:
            if absences := list(_absent(owner, [each], provided)):
                self._add("hidden" if each.may_be_hidden_by_clang else "left-out", absences)

    def _add(self, problem: str, offenders: Iterable[str]) -> None:
        for offender in offenders:
            self._offenders.setdefault(problem, []).append(offender)


def _registrations(file: InputFile) -> list[Registration]:
    with file.open() as contents:
        return file.table_entries + (read_registrations(contents.elf) if contents.elf else [])


def _absent(owner: str, expected: Sequence[Registration], provided: Provided) -> Iterable[str]:
    for name, kind in expected:
        if lacking := [str(target) for target in sorted(provided) if name not in provided[target]]:
            yield f"{owner}: {kind} {demangle(name)}, on {', '.join(lacking)}"


def _holds(data: memoryview, bundle: Chunks, hint: int) -> bool:
    """Whether the bundle's bytes are in the file. A linker script may have put them in any section."""
    starts = (match.start() for match in re.compile(re.escape(bytes(bundle[0]))).finditer(data, hint))
    parts = [memoryview(chunk)[at : at + _PIECE] for chunk in bundle for at in range(0, len(chunk), _PIECE)]
    pieces = list(zip(accumulate(map(len, parts), initial=0), parts, strict=False))
    # Views compare byte by byte, bytes by memcmp.
    return any(all(bytes(data[at + to :][: len(piece)]) == bytes(piece) for to, piece in pieces) for at in starts)
