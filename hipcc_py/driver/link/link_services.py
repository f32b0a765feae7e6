"""What we lend the linker: the toolchain, a way to run jobs, and the user's ear."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from hipcc_py.bundler.base.binary import Chunks
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import messages
from hipcc_py.driver.compile.saved_temps import save_device_link, temps_folder
from hipcc_py.driver.options import settings
from hipcc_py.driver.options.table import Role
from hipcc_py.driver.plan.session import Session
from hipcc_py.jobs.executor import Executor
from hipcc_py.linker.interface.jobs import Job, Outcome
from hipcc_py.linker.interface.protocols import LldLine

from . import lld_line

if TYPE_CHECKING:
    from hipcc_py.linker.resolve.resolution import Resolution


class LinkServices:
    """The linker's `LinkDriver`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.executor = Executor(session.runner, session.cache, settings.split(session.line), session.warn)

    def host_compiler(self) -> list[str]:
        machine = self._session.line.with_role(Role.MACHINE)
        return [self._session.toolchain.clang, *(word for argument in machine for word in argument.words)]

    def resolved(self, resolution: "Resolution") -> None:
        if names := self._session.line.values("--hipcc-why="):
            from hipcc_py.linker.resolve.why import explain

            messages.write(messages.STDOUT, explain(names, resolution))

    def linked(self, resolution: "Resolution", bundle: Chunks, objects: Sequence[str]) -> None:
        if (folder := temps_folder(self._session.line)) is not None:
            save_device_link(resolution, bundle, objects, folder, self)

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
        return lld_line.lld_lines(self._session, targets)

    def spirv_jobs(self, inputs: Sequence[str], output: str) -> list[Job]:
        return lld_line.spirv_jobs(self._session, inputs, output)
