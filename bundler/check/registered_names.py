"""Finds the kernels and variables that the host registers and the device code lacks."""

from functools import cached_property

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.files.place import Place
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.registrations import Registration

from .bundle_check import Provided, names_in
from .counterparts import NAMED_DIFFERENTLY, Counterparts
from .findings import Findings, Severity, finding
from .host_names import HostNames, read_host_names


class RegisteredNames:
    """What one file registers. Show it each bundle with `compare`, and then call `conclude`."""

    def __init__(self, binary: Binary, findings: Findings) -> None:
        self._binary, self._findings = binary, findings
        self._unregistered: set[str] = set()  # by any bundle's own constructor

    @cached_property
    def _host(self) -> HostNames:
        return read_host_names(self._binary)

    @cached_property
    def _for_any_bundle(self) -> dict[Registration, bool]:
        """With whether a bundle has it."""
        return dict.fromkeys(self._host.for_any_bundle, False)

    def compare(self, number: int, place: Place, provided: Provided, chosen: set[TargetId | None]) -> None:
        """`chosen` holds the targets that the GPUs asked about would load."""
        if not provided:  # the bundle could not be read, and any name may be in there
            self._for_any_bundle.clear()
            return
        if not self._host.is_whole or any(each.address in self._host.unread_wrappers for each in place.wrappers):
            cause = "hipcc-py cannot read from the host's code which kernels and variables it registers"
            self._findings.add(finding("unread-names", cause), number)
        by_wrapper = self._host.by_wrapper
        own = dict.fromkeys(each for wrapper in place.wrappers for each in by_wrapper.get(wrapper.address, ()))
        unregistered = names_in(provided) - {each.name for each in own}
        counterparts = Counterparts(unregistered)
        if self._for_any_bundle:
            self._unregistered |= unregistered
        for registration in own | self._possibly_in(provided):
            lacking = [t for t, names in provided.items() if names is not None and registration.name not in names]
            if len(lacking) < len(provided):
                if registration in self._for_any_bundle:
                    self._for_any_bundle[registration] = True
                if lacking:
                    self._left_out(registration, number, lacking, "warning" if chosen.isdisjoint(lacking) else "error")
            elif registration in own:
                self._lost(registration, number, lacking, counterparts)

    def _possibly_in(self, provided: Provided) -> dict[Registration, None]:
        """Of the names for any bundle, those that this one may have. A library has hundreds of bundles."""
        if not self._for_any_bundle or None in provided.values():
            return dict.fromkeys(self._for_any_bundle)
        names = sorted(names_in(provided))
        guesses = (Registration(name, kind) for name in names for kind in ("kernel", "variable", "texture"))
        return dict.fromkeys(each for each in guesses if each in self._for_any_bundle)

    def conclude(self) -> None:
        counterparts = Counterparts(self._unregistered - {each.name for each in self._for_any_bundle})
        for registration, found in self._for_any_bundle.items():
            if not found:
                self._lost(registration, None, [], counterparts)

    def _left_out(self, registration: Registration, number: int, targets: list[TargetId], severity: Severity) -> None:
        cause = f"the host registers {registration.kind} {demangle(registration.name)}, but these targets lack it"
        self._findings.add(finding("left-out", cause, severity, symbol=registration.name), number, *targets)

    def _lost(
        self, registration: Registration, number: int | None, targets: list[TargetId], counterparts: Counterparts
    ) -> None:
        if registration.is_profile_counter:
            return
        symbol, kind = registration
        name = demangle(symbol)
        cause = f"the host registers {kind} {name}, but the device code lacks it"
        if registration.may_be_hidden_by_clang:
            self._findings.add(finding("hidden-variable", cause, symbol=symbol), number, *targets)
        elif instead := counterparts.of(symbol):
            renamed = finding("lost", f"{cause}; it has {instead}", cure=NAMED_DIFFERENTLY, symbol=symbol)
            self._findings.add(renamed, number, *targets)
        else:
            self._findings.add(finding("lost", cause, symbol=symbol), number, *targets)
