"""Finds whether a file will load, and if not, why.

Each bundle is judged alone (`bundle_check.py`), then against the GPUs and the release asked about, and last against
the names that the host code registers. An error is what is sure to fail, or a doubt: what could not be read.
"""

from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.errors import FormatError, NewerFormat, NotOpened, printable
from hipcc_py.bundler.elf.image import loader_refusal
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.releases import Release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host import wrappers
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.offload.kpack import read_reference

from . import faults
from .bundle_check import BundleCheck
from .findings import Finding, Findings, finding
from .gpu_fit import check_gpus, check_same_gpus
from .registered_names import RegisteredNames


def check_binary(binary: Binary, gpus: Sequence[TargetId] = (), rocm: Release | None = None) -> list[Finding]:
    """The findings for one file, errors first. Damage is a finding; a file that cannot be opened is an `Error`."""
    return Check(binary, gpus, rocm).run()


class Check:
    """The check of one file. Without `must_serve`, the GPUs only say which of its entries matter."""

    def __init__(self, binary: Binary, gpus: Sequence[TargetId], rocm: Release | None, must_serve: bool = True) -> None:
        self._binary, self._gpus, self._rocm, self._must_serve = binary.for_gpus(gpus), gpus, rocm, must_serve
        self._findings = Findings(binary.name)
        self._add = self._findings.add
        self.targets: list[list[TargetId]] = []
        """Those of each bundle, once `run` is done."""
        self.own_targets: list[list[TargetId]] = []
        """Those of each bundle that is not embedded as data."""
        self._embedded: list[TargetId] = []  # the program chooses among these, so they serve as a set

    def run(self) -> list[Finding]:
        try:
            self._check_bundles()
        except NotOpened as error:
            self._add(finding("not-checked", str(error), cure="To accept that, leave the file out with --exclude."))
        except FormatError as error:
            self._add(finding("newer-format" if isinstance(error, NewerFormat) else "damaged", str(error)))
        return self._findings.all()

    def _check_bundles(self) -> None:
        if self._binary.error:
            raise self._binary.error
        registered = RegisteredNames(self._binary, self._findings)
        bundles = BundleCheck(self._findings, self._gpus, self._rocm, self._binary.runtime)
        judged: set[wrappers.Wrapper] = set()
        for number, place in enumerate(self._binary.places()):
            self.targets.append(place.all_targets)
            judged.update(each for each in place.wrappers if each.is_valid)
            if place.form == "kpack" and place.wrappers and not (place.all_targets or place.damage):
                paths = ", ".join(map(printable, read_reference(self._binary.data[place.offset :]).search_paths))
                self._add(
                    finding("not-checked", f"its device code is in kpack archives, and none has it: {paths}"), number
                )
            provided = bundles.run(number, place)
            if place.form == "embedded":
                self._embedded += place.targets
                continue
            self.own_targets.append(place.all_targets)
            if place.all_targets and self._must_serve:
                check_gpus(place.all_targets, self._gpus, self._findings, number)
            if place.is_final:
                registered.compare(number, place, provided, bundles.chosen(place.targets))
        if self._embedded and self._must_serve:  # beside a fat binary, they may be faster kernels for a few GPUs
            check_gpus(
                self._embedded, self._gpus, self._findings, None, "warning" if any(self.own_targets) else "error"
            )
        if self.targets and self._binary.image and (cause := loader_refusal(self._binary.image)):
            self._add(finding("damaged", f"the system's loader refuses the file: {cause}"))
        for cause in _faults_in_object(self._binary):
            self._add(finding("damaged", cause))
        for wrapper in self._binary.wrappers:
            if wrapper in judged:
                continue
            is_spare = wrapper.is_valid and wrapper.pointer.address == 0 and self.targets  # another leads to the code
            if not is_spare and (fault := faults.wrapper_fault(wrapper, self._binary.data)):
                self._add(fault)
        registered.conclude()
        if not self._gpus:
            check_same_gpus(self.own_targets, self._findings)


def _faults_in_object(binary: Binary) -> Iterator[str]:
    if binary.host:
        yield from wrappers.faults_in_object(binary.host)
    elif binary.windows_object:
        holders = [binary.data[span.start : span.stop] for span in binary.spans_of(FAT_BINARY_SECTION)]
        for span in binary.spans_of(wrappers.SECTION):
            yield from wrappers.faults_in_sections(binary.data[span.start : span.stop], holders)
