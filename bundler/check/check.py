"""Will a file load, and if not, why?

Each bundle is judged alone (`faults.py`), then against the GPUs and the release asked about, and last against
the names that the host code registers. Only what is sure to fail is an error.
"""

from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.binary import release_pages
from hipcc_py.bundler.base.errors import FormatError, NewerFormat, printable
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.elf.image import runtime_major
from hipcc_py.bundler.files.locate import Binary, Place, payload_kind
from hipcc_py.bundler.gpu.matching import SPIRV, choose, states
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.releases import Release, format_release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host import wrappers
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.offload.bundle import DEVICE_KINDS, Entry, entry_target
from hipcc_py.bundler.offload.kpack import read_reference

from . import faults
from .findings import Finding, Findings, Severity
from .gpu_fit import check_gpus, check_same_gpus
from .registered_names import Provided, RegisteredNames


def check_binary(binary: Binary, gpus: Sequence[TargetId] = (), rocm: Release | None = None) -> list[Finding]:
    """The findings for one file, errors first. Damage is a finding; a file that cannot be opened is an `Error`."""
    return Check(binary, gpus, rocm).run()


class Check:
    """The check of one file. Without `must_serve`, the GPUs only say which of its entries matter."""

    def __init__(self, binary: Binary, gpus: Sequence[TargetId], rocm: Release | None, must_serve: bool = True) -> None:
        self._binary, self._gpus, self._rocm, self._must_serve = binary, gpus, rocm, must_serve
        self._findings = Findings(binary.name)
        self._add = self._findings.add
        self.targets: list[list[TargetId]] = []
        """Those of each bundle, once `run` is done."""

    def run(self) -> list[Finding]:
        try:
            registered = RegisteredNames(self._binary, self._findings)
            for number, place in enumerate(self._binary.places()):
                provided, chosen = self._check_place(number, place)
                if place.is_final:
                    registered.compare(number, place, provided, chosen)
            self._check_wrappers()
            registered.conclude()
        except FormatError as error:
            self._add("newer-format" if isinstance(error, NewerFormat) else "damaged", str(error))
        if not self._gpus:
            check_same_gpus(self.targets, self._findings)
        return self._findings.all()

    def _check_place(self, number: int, place: Place) -> tuple[Provided, set[TargetId | None]]:
        """Report the faults of one bundle. Return what each target provides, and which the GPUs would load."""
        entries = [entry for entry in place.device_entries() if place.is_final or entry.kind in DEVICE_KINDS]
        targets = [target for target in map(entry_target, entries) if target]
        self.targets.append(targets)
        if place.damage or place.form == "kpack":
            self._report_unread(number, place)
        elif place.is_final:
            for fault in faults.bundle_faults(place.bundle):
                self._add(*fault, number)
            self._check_release(number, None, faults.compression_requirements(place.bundle))
        if place.bundle.unpacked and not place.bundle.unpacked.is_intact:
            cause = "the compressed bundle does not match its hash, so it was changed after it was made"
            self._add("damaged", cause, number, severity="warning")
        if targets and self._must_serve:
            check_gpus(targets, self._gpus, self._findings, number)
        chosen = {choose(targets, state) for gpu in self._gpus for state in states(gpu)}
        provided: Provided = {}
        empty: Provided = {}
        for entry in entries:
            target = entry_target(entry)
            code = self._check_entry(number, place, entry, is_wanted=not self._gpus or target in chosen)
            if target and code and code.is_empty:
                empty[target] = set()
            elif target:
                provided.setdefault(target, code.provided if code else None)
            release_pages(entry.payload)
        # Beside sound code, an empty code object has its own finding. Alone, it is worth saying what was lost.
        return provided or empty, chosen

    def _report_unread(self, number: int, place: Place) -> None:
        if place.damage:
            self._add("newer-format" if place.is_newer else "damaged", place.damage, number)
        else:
            paths = ", ".join(map(printable, read_reference(self._binary.data[place.offset :]).search_paths))
            self._add("not-checked", f"the device code is in a kpack file: {paths}", number, severity="warning")

    def _check_entry(self, number: int, place: Place, entry: Entry, is_wanted: bool) -> CodeObject | None:
        """Report the faults of one entry. Return its code object, unless a fault hides the names in it."""
        target, kind = entry_target(entry), payload_kind(entry.payload)
        label = target or printable(entry.id)
        code = None
        try:
            if kind == "code-object" and place.is_final:
                code = CodeObject(entry.payload)
                for fault in faults.code_object_faults(entry, code):
                    self._add(*fault, number, label)
            elif kind == "bitcode" and (target == SPIRV or not place.is_final):
                for module in bitcode.split_files(entry.payload):
                    bitcode.read_module(module)
            elif place.is_final and not (kind == "spirv" and target == SPIRV):
                self._add(*faults.payload_fault(kind), number, label)
            elif kind == "other" and place.form in ("sections", "offload-binary"):
                self._add("damaged", "the entry holds neither bitcode nor a code object", number, label)
            if target and target != SPIRV and target.processor not in PROCESSORS and not (code and code.target):
                cause = f"processor {target.processor} is not known, so only its form was checked"
                self._add("unknown-processor", cause, number, label, severity="warning")
            if is_wanted:
                self._check_release(number, label, faults.entry_requirements(target, code.version if code else None))
            return code if code and (code.is_empty or (code.elf.symbols and not code.has_dropped_notes)) else None
        except FormatError as error:
            self._add("damaged", str(error), number, label)
            return None

    def _check_release(self, number: int, label: object, requirements: Iterator[faults.Requirement]) -> None:
        for need in requirements:
            if self._rocm and need.since > self._rocm:
                cause = f"ROCm {format_release(self._rocm)} cannot load {need}"
                self._add("too-new", cause, number, label, cure=need.cure)
            elif need.since == faults.NEVER:
                # Compression format 1 is sure to crash a program. Anything else may just be newer than we are.
                is_sure = self._binary.image and need.feature.startswith("compressed")
                severity: Severity = "error" if is_sure else "warning"
                self._add("too-new", f"it has {need}", number, label, severity=severity, cure=need.cure)
            elif (
                not self._rocm
                and need.is_format
                and (major := runtime_major(self._binary.image))
                and need.since[0] > major
            ):
                cause = f"it is linked to libamdhip64.so.{major}, but has {need}"
                self._add("too-new", cause, number, label, severity="warning", cure=need.cure)

    def _check_wrappers(self) -> None:
        for cause in wrappers.faults_in_object(self._binary.host) if self._binary.host else ():
            self._add("damaged", cause)
        for wrapper in self._binary.wrappers:
            pointer = wrapper.pointer
            if not wrapper.is_valid:
                self._add("damaged", f"the runtime refuses the wrapper at {wrapper.address:#x}: wrong magic or version")
            elif pointer.address is None:
                cause = f"its -fgpu-rdc code was never device-linked: {printable(pointer.symbol)} is undefined"
                self._add("unlinked", cause)
            elif wrapper.bundle_offset is None and (pointer.address or not self.targets):
                self._add("damaged", f"the wrapper at {wrapper.address:#x} points to no bundle in the file")
