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
from hipcc_py.bundler.offload import spirv
from hipcc_py.bundler.offload.bundle import Bundle, Entry

from . import faults, requirements
from .findings import Finding, Findings, finding
from .requirements import NEVER, Requirement

Provided = dict[TargetId, set[str] | None]  # the names in each code object of a bundle; None if we cannot tell


def names_in(provided: Provided) -> set[str]:
    """Those that any target has."""
    return set[str]().union(*filter(None, provided.values()))


class BundleCheck:
    """`gpus` say which entries matter. `runtime` is the name and major version of the one that the file needs."""

    def __init__(
        self,
        findings: Findings,
        gpus: Sequence[TargetId] = (),
        rocm: Release | None = None,
        runtime: tuple[str, int] | None = None,
    ) -> None:
        self._add, self._gpus, self._rocm, self._runtime = findings.add, gpus, rocm, runtime

    def chosen(self, targets: Sequence[TargetId]) -> set[TargetId | None]:
        """Those of a bundle's targets that the GPUs would load."""
        return {choose(targets, state) for gpu in self._gpus for state in states(gpu)}

    def run(self, number: int, place: Place) -> Provided:
        """Report the faults of a bundle, and return what each target provides."""
        if place.damage:
            self._add(finding("newer-format" if place.is_newer else "damaged", place.damage), number)
        elif place.is_final:
            if place.bundle.entries or place.form != "kpack":
                for fault in faults.bundle_faults(place.bundle):
                    self._add(fault, number)
            self._check_release(number, None, requirements.of_storage(place))
        if place.bundle.unpacked and not place.bundle.unpacked.is_intact:
            cause = "the compressed bundle does not match its hash, so it was changed after it was made"
            self._add(finding("changed", cause), number)
        chosen = self.chosen(place.targets)
        provided: Provided = {}
        empty: Provided = {}
        for entry in place.hip_entries():
            target = entry.target
            label = target or printable(entry.id)
            try:
                code = self._check_code_object(number, label, place, entry)
                names = _provided_by(code) if code else self._check_other_payload(number, label, place, entry)
                self._check_target(number, label, target, code, is_wanted=not self._gpus or target in chosen)
            except FormatError as error:
                self._add(finding("damaged", str(error)), number, label)
                code = names = None
            if target and code and code.is_empty:
                empty[target] = set()
            elif target:
                provided.setdefault(target, names)
            release_pages(entry.payload)
        self._check_stand_ins(number, place.targets)
        # Beside sound code, an empty code object has its own finding. Alone, it is worth saying what was lost.
        return provided or empty

    def _check_code_object(self, number: int, label: object, place: Place, entry: Entry) -> CodeObject | None:
        """None unless the entry is one that a runtime loads as it is."""
        if payload_kind(entry.payload) != "code-object":
            return None
        code = CodeObject(entry.payload)
        if not place.is_final:
            if entry.kind != "openmp" or code.elf.header.type != elf.ET_DYN:
                return None
            entry = entry._replace(id=f"hip-{GPU_TRIPLE}--{entry.target}")
        for fault in faults.code_object_faults(entry, code):
            self._add(fault, number, label)
        return code

    def _check_other_payload(self, number: int, label: object, place: Place, entry: Entry) -> set[str] | None:
        """Returns the names in it, if the runtime is to compile it."""
        kind, is_portable = payload_kind(entry.payload), entry.target == SPIRV
        if kind == "spirv" and is_portable:
            module = spirv.read_spirv(entry.payload)
            return {*module.kernels, *module.variables}
        if kind == "bitcode" and (is_portable or not place.is_final):
            modules = [bitcode.read_module(each) for each in bitcode.split_files(entry.payload)]
            return {symbol.name for each in modules for symbol in each.symbols if symbol.defined}
        if place.is_final:
            self._add(faults.payload_fault(kind), number, label)
        elif kind == "other" and place.form in ("sections", "offload-binary"):
            self._add(finding("damaged", "the entry holds neither bitcode nor a code object"), number, label)
        return None

    def _check_target(
        self, number: int, label: object, target: TargetId | None, code: CodeObject | None, is_wanted: bool
    ) -> None:
        if target and target != SPIRV and target.processor not in PROCESSORS and not (code and code.target):
            cause = f"processor {target.processor} is not known, so only its form was checked"
            self._add(finding("unknown-processor", cause, None if is_wanted else "warning"), number, label)
        if is_wanted:
            self._check_release(number, label, requirements.of_entry(target, code.version if code else None))

    def _check_stand_ins(self, number: int, targets: Sequence[TargetId]) -> None:
        """Generic code and SPIR-V serve a GPU only if the runtime knows that GPU."""
        for gpu in self._gpus:
            for choice in dict.fromkeys(choose(targets, state) for state in states(gpu)):
                if choice is None or choice.processor == gpu.processor:
                    continue
                if gpu.processor not in PROCESSORS:
                    cause = f"processor {gpu.processor} is not known, so nor is whether a runtime compiles for it"
                    self._add(finding("unknown-processor", cause), number, choice)
                needs = requirements.of_entry(gpu, None)
                self._check_release(number, choice, (each._replace(cure="Use a newer ROCm.") for each in needs))

    def _check_release(self, number: int, label: object, needs: Iterable[Requirement]) -> None:
        for need in needs:
            if found := self._unmet(need):
                self._add(found, number, label)

    def _unmet(self, need: Requirement) -> Finding | None:
        rocm, is_unknown = self._rocm, need.since == NEVER and not need.is_abandoned
        if is_unknown and (rocm is None or rocm > NEWEST_KNOWN):
            reader = f"ROCm {format_release(rocm)}" if rocm else "any ROCm"
            return finding("newer-format", f"hipcc-py does not know whether {reader} reads {need.feature}")
        if rocm and need.since > rocm:
            return finding("too-new", f"ROCm {format_release(rocm)} cannot load {need}", cure=need.cure)
        if need.since == NEVER:  # a file with no host part may be meant for the bundler, which does read it
            return finding("too-new", f"it has {need}", "error" if self._runtime else "warning", need.cure)
        if not rocm and need.is_format and self._runtime and need.since[0] > self._runtime[1]:
            return finding("too-new", f"it is linked to {self._runtime[0]}, but has {need}", "warning", need.cure)
        return None


def _provided_by(code: CodeObject) -> set[str] | None:
    """None if a fault hides them."""
    return code.provided if code.elf.symbols and not code.has_dropped_notes and not code.is_empty else None


def check_bundle(
    name: str, bundle: Bundle, rocm: Release | None = None, gpus: Sequence[TargetId] = ()
) -> tuple[list[Finding], Provided]:
    """What is sure to keep a bundle from loading, and what each of its targets provides."""
    findings = Findings(name)
    provided = BundleCheck(findings, gpus, rocm).run(0, Place("binary", 0, bundle, is_final=True))
    return [each for each in findings.all() if each.severity == "error" and not each.is_doubt], provided
