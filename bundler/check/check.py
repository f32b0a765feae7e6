"""Finds whether a file will load, and if not, why.

Each bundle is judged alone (`bundle_check.py`), then against the GPUs and the release asked about, and last against
the names that the host code registers. Only what is sure to fail is an error.
"""

from collections.abc import Sequence

from hipcc_py.bundler.base.errors import FormatError, NewerFormat, printable
from hipcc_py.bundler.elf.image import runtime_major
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.releases import Release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host import wrappers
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
        self._binary, self._gpus, self._rocm, self._must_serve = binary, gpus, rocm, must_serve
        self._findings = Findings(binary.name)
        self._add = self._findings.add
        self.targets: list[list[TargetId]] = []
        """Those of each bundle, once `run` is done."""

    def run(self) -> list[Finding]:
        try:
            self._check_bundles()
        except FormatError as error:
            self._add(finding("newer-format" if isinstance(error, NewerFormat) else "damaged", str(error)))
        if not self._gpus:
            check_same_gpus(self.targets, self._findings)
        return self._findings.all()

    def _check_bundles(self) -> None:
        registered = RegisteredNames(self._binary, self._findings)
        bundles = BundleCheck(self._findings, self._gpus, self._rocm, runtime_major(self._binary.image))
        judged: set[wrappers.Wrapper] = set()
        for number, place in enumerate(self._binary.places()):
            self.targets.append(place.targets)
            judged.update(each for each in place.wrappers if each.is_valid)
            if place.form == "kpack":
                paths = ", ".join(map(printable, read_reference(self._binary.data[place.offset :]).search_paths))
                self._add(finding("not-checked", f"the device code is in a kpack file: {paths}", "warning"), number)
            if place.targets and self._must_serve:
                check_gpus(place.targets, self._gpus, self._findings, number)
            provided = bundles.run(number, place)
            if place.is_final:
                registered.compare(number, place, provided, bundles.chosen(place.targets))
        for cause in wrappers.faults_in_object(self._binary.host) if self._binary.host else ():
            self._add(finding("damaged", cause))
        for wrapper in (each for each in self._binary.wrappers if each not in judged):
            is_spare = wrapper.is_valid and wrapper.pointer.address == 0 and self.targets  # another leads to the code
            if not is_spare and (fault := faults.wrapper_fault(wrapper, self._binary.data)):
                self._add(fault)
        registered.conclude()
