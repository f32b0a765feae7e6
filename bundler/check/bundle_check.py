"""Judges one bundle. A compile, a link and `check` all come here."""

from collections.abc import Iterable, Sequence

from hipcc_py.bundler.base.binary import release_pages
from hipcc_py.bundler.base.errors import FormatError, printable
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.files.place import Place, payload_kind
from hipcc_py.bundler.gpu.matching import SPIRV, choose, states
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.releases import NEWEST_KNOWN, Release, format_release
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE, TargetId
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.offload.bundle import Bundle, Entry, entry_target

from . import faults
from .findings import Finding, Findings, Severity, finding

Provided = dict[TargetId, set[str] | None]  # the names in each code object of a bundle; None if we cannot tell


def names_in(provided: Provided) -> set[str]:
    """Those that any target has."""
    return set[str]().union(*filter(None, provided.values()))


class BundleCheck:
    """`gpus` say which entries matter. `linked_to` is the major version of the runtime that the file names."""

    def __init__(
        self,
        findings: Findings,
        gpus: Sequence[TargetId] = (),
        rocm: Release | None = None,
        linked_to: int | None = None,
    ) -> None:
        self._add, self._gpus, self._rocm, self._linked_to = findings.add, gpus, rocm, linked_to

    def chosen(self, targets: Sequence[TargetId]) -> set[TargetId | None]:
        """Those of a bundle's targets that the GPUs would load."""
        return {choose(targets, state) for gpu in self._gpus for state in states(gpu)}

    def run(self, number: int, place: Place) -> Provided:
        """Report the faults of a bundle, and return what each target provides."""
        if place.damage:
            self._add(finding("newer-format" if place.is_newer else "damaged", place.damage), number)
        elif place.is_final and (place.bundle.entries or place.form != "kpack"):
            for fault in faults.bundle_faults(place.bundle):
                self._add(fault, number)
            self._check_release(number, None, faults.compression_requirements(place.bundle))
        if place.bundle.unpacked and not place.bundle.unpacked.is_intact:
            cause = "the compressed bundle does not match its hash, so it was changed after it was made"
            self._add(finding("damaged", cause, "warning"), number)
        chosen = self.chosen(place.targets)
        provided: Provided = {}
        empty: Provided = {}
        for entry in place.hip_entries():
            target = entry_target(entry)
            code = self._check_entry(number, place, entry, is_wanted=not self._gpus or target in chosen)
            if target and code and code.is_empty:
                empty[target] = set()
            elif target:
                provided.setdefault(target, code.provided if code else None)
            release_pages(entry.payload)
        # Beside sound code, an empty code object has its own finding. Alone, it is worth saying what was lost.
        return provided or empty

    def _check_entry(self, number: int, place: Place, entry: Entry, is_wanted: bool) -> CodeObject | None:
        """Report the faults of one entry. Return its code object, unless a fault hides the names in it."""
        target, kind = entry_target(entry), payload_kind(entry.payload)
        label = target or printable(entry.id)
        code = None
        try:
            if kind == "code-object" and place.is_final:
                code = CodeObject(entry.payload)
                for fault in faults.code_object_faults(entry, code):
                    self._add(fault, number, label)
            elif (
                kind == "code-object"
                and entry.kind == "openmp"
                and CodeObject(entry.payload).elf.header.type == elf.ET_DYN
            ):
                for fault in faults.code_object_faults(
                    entry._replace(id=f"hip-{GPU_TRIPLE}--{target}"), CodeObject(entry.payload)
                ):
                    self._add(fault, number, label)
            elif kind == "bitcode" and (target == SPIRV or not place.is_final):
                for module in bitcode.split_files(entry.payload):
                    bitcode.read_module(module)
            elif place.is_final and not (kind == "spirv" and target == SPIRV):
                self._add(faults.payload_fault(kind), number, label)
            elif kind == "other" and place.form in ("sections", "offload-binary"):
                self._add(finding("damaged", "the entry holds neither bitcode nor a code object"), number, label)
            if target and target != SPIRV and target.processor not in PROCESSORS and not (code and code.target):
                cause = f"processor {target.processor} is not known, so only its form was checked"
                self._add(finding("unknown-processor", cause), number, label)
            if is_wanted:
                self._check_release(number, label, faults.entry_requirements(target, code.version if code else None))
            return code if code and (code.is_empty or (code.elf.symbols and not code.has_dropped_notes)) else None
        except FormatError as error:
            self._add(finding("damaged", str(error)), number, label)
            return None

    def _check_release(self, number: int, label: object, requirements: Iterable[faults.Requirement]) -> None:
        for need in requirements:
            severity: Severity = "warning"
            if self._rocm and self._rocm > NEWEST_KNOWN and need.since == faults.NEVER and not need.is_abandoned:
                cause = f"hipcc-py does not know whether ROCm {format_release(self._rocm)} reads {need.feature}"
                self._add(finding("newer-format", cause), number, label)
                continue
            if self._rocm and need.since > self._rocm:
                cause, severity = f"ROCm {format_release(self._rocm)} cannot load {need}", "error"
            elif need.since == faults.NEVER:
                cause = f"it has {need}"
                severity = "error" if self._linked_to and need.is_abandoned else "warning"
            elif not self._rocm and need.is_format and self._linked_to and need.since[0] > self._linked_to:
                cause = f"it is linked to libamdhip64.so.{self._linked_to}, but has {need}"
            else:
                continue
            self._add(finding("too-new", cause, severity, need.cure), number, label)


def check_bundle(
    name: str, bundle: Bundle, rocm: Release | None = None, gpus: Sequence[TargetId] = ()
) -> tuple[list[Finding], Provided]:
    """The errors of a bundle that the runtime is to load, and what each of its targets provides."""
    findings = Findings(name)
    provided = BundleCheck(findings, gpus, rocm).run(0, Place("binary", 0, bundle, is_final=True))
    return [each for each in findings.all() if each.severity == "error"], provided
