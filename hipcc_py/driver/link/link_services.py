"""Gives the linker the toolchain, a way to run jobs, and a way to speak to the user."""

from collections.abc import Sequence

from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.driver.options import settings
from hipcc_py.driver.options.table import Role
from hipcc_py.driver.plan.session import Session
from hipcc_py.jobs.executor import LinkExecutor
from hipcc_py.linker.interface.jobs import Job, Outcome
from hipcc_py.linker.interface.protocols import LldLine

from . import lld_line


class LinkServices:
    """The linker's `Driver`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.executor = LinkExecutor(session.runner, session.cache, settings.split(session.line), session.launcher)

    def host_compiler(self) -> list[str]:
        machine = self._session.line.with_role(Role.MACHINE)
        return [self._session.toolchain.clang, *(word for argument in machine for word in argument.words)]

    def scratch_path(self, name: str) -> str:
        return self._session.runner.scratch_path(name)

    def run(self, jobs: Sequence[Job]) -> list[Outcome]:
        self._session.runner.announce([job for job in jobs if job.outputs])
        return self._session.runner.run(jobs)

    def show(self, outcomes: Sequence[Outcome]) -> None:
        self._session.runner.show(outcomes)

    def warn(self, message: str) -> None:
        self._session.warn(message)

    def lld_lines(self, targets: Sequence[TargetId]) -> dict[TargetId, LldLine]:
        session, lines = self._session, lld_line.lld_lines(self._session, targets)
        if session.dry_run or not session.cache:
            return lines
        return {target: line._replace(tool=session.digests.of_tool(line.argv[0])) for target, line in lines.items()}

    def spirv_jobs(self, inputs: Sequence[str], output: str) -> list[Job]:
        return lld_line.spirv_jobs(self._session, inputs, output)
