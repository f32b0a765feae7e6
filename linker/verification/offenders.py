"""Gathers what a link finds, so that all of it is reported at once."""

from collections.abc import Callable, Iterable

from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.gpu.releases import format_release
from hipcc_py.linker.interface.errors import raise_all, report
from hipcc_py.linker.interface.request import Policy

Offence = tuple[Finding, str]  # a problem, and who has it; "" if that is the link as a whole


class Offenders:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._by_problem: dict[Finding, list[str]] = {}

    def add(self, offences: Iterable[Offence]) -> None:
        for problem, offender in offences:
            if problem.kind not in self._policy.ignored:
                self._by_problem.setdefault(problem, []).append(offender)

    @property
    def kinds(self) -> set[str]:
        return {problem.kind for problem in self._by_problem}

    @property
    def stop_the_link(self) -> bool:
        return any(map(self._is_fatal, self._by_problem))

    def conclude(self, warn: Callable[[str], None]) -> None:
        """Give the warnings, and raise if there are errors."""
        errors, runtime = [], format_release(self._policy.runtime) if self._policy.runtime else ""
        for problem, offenders in self._by_problem.items():
            cure = f"{problem.cure} To accept it, give --hipcc-ignore={problem.kind}."
            text = report(problem.cause.replace("{runtime}", runtime), filter(None, offenders), cure)
            if self._is_fatal(problem):
                errors.append(text)
            else:
                warn(text)
        raise_all(errors)

    def _is_fatal(self, problem: Finding) -> bool:
        return self._policy.verify == "strict" or (problem.severity == "error" and not problem.is_doubt)
