"""Runs one call's link, which clang plans before anything is compiled, and `linker` then makes."""

from collections.abc import Sequence

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import messages
from hipcc_py.console.errors import UsageError
from hipcc_py.driver.compile.saved_temps import stem, temps_folder
from hipcc_py.driver.options.table import Role
from hipcc_py.driver.plan import new_driver
from hipcc_py.driver.plan.session import Session
from hipcc_py.driver.plan.steps import Kind, Step, as_jobs
from hipcc_py.linker import device_link
from hipcc_py.linker.codegen.lld_link import LldLink
from hipcc_py.linker.host.named_inputs import offloads_other_than_hip, targets_in_inputs
from hipcc_py.linker.interface.jobs import Job
from hipcc_py.linker.interface.request import LinkRequest
from hipcc_py.linker.link import FailedLink, LinkResult, link
from hipcc_py.linker.resolve.resolution import Resolution
from hipcc_py.linker.verification import openmp

from .host_runtimes import with_right_runtimes
from .link_line import Product, host_command, product_of
from .link_services import LinkServices
from .link_temps import save_device_link
from .lld_line import sample_link


class Linking:
    def __init__(self, session: Session) -> None:
        self._session, self._services = session, LinkServices(session)
        _refuse_misuse(session)
        self._product = product_of(session)
        self._output = session.line.value("-o") or "a.out"
        self.objects = [session.runner.scratch_path(f"{stem(each.value)}.o") for each in session.line.sources]
        """Where the call's sources are to be compiled to."""
        self._steps = self._plan()
        if self._product is Product.PROGRAM and self._offloads_openmp():
            self._product = Product.OPENMP_PROGRAM
            self._steps = self._plan()

    def targets_of_inputs(self) -> list[TargetId]:
        return targets_in_inputs(self._steps[-1].argv if self._product.is_made_by_clang else self._host_link.argv)

    def link(self, targets: Sequence[TargetId]) -> None:
        session, line = self._session, self._session.line
        if unknown := [target for target in targets if target.processor not in PROCESSORS and target != SPIRV]:
            # Only clang can tell a typo from a processor newer than our table.
            self._services.lld_lines(unknown)
        if session.dry_run:
            links_device_code = line.is_rdc or not self._product.has_host_link
            session.execute(self._device_link_outline(targets) if links_device_code else [])
            self._execute(self._steps if self._product.has_host_link else [])
        elif self._product is Product.OPENMP_PROGRAM:
            openmp.refuse_classic_units(self._request(targets))
            self._execute(self._steps)
            openmp.check_program(session.stage(self._output), self._output, session.policy)
        elif self._product is Product.LEFT_TO_CLANG:
            self._execute(self._steps)
        else:
            self._execute(self._steps[: self._link_place])  # for inputs in a language that only clang knows
            self._link_objects(self._request(targets))

    def _request(self, targets: Sequence[TargetId]) -> LinkRequest:
        session = self._session
        names = list(zip(self.objects, (printable(source.value) for source in session.line.sources), strict=True))
        return LinkRequest(self._host_link.argv, targets, session.policy, session.toolchain.lto_plugin, names)

    def _plan(self) -> list[Step]:
        session = self._session
        for path in self.objects:
            write_chunks(path, [])  # clang plans only for inputs that exist
        command = host_command(session, self._product, self.objects)
        if self._product.is_made_by_clang:  # it deletes an old archive even while it only plans
            command += ["-o", session.stage(self._output)]
        if session.line.is_rdc and (targets := [target for target in session.targets.by_flag if target != SPIRV]):
            session.planner.ask([command, sample_link(session, targets)])  # the device link will want the second
        steps = session.planner.plan([command])[0]
        line, toolchain = session.line, session.toolchain
        return [with_right_runtimes(step, line, toolchain) if step.kind is Kind.HOST_LINK else step for step in steps]

    @property
    def _link_place(self) -> int:
        for place, step in enumerate(self._steps):
            if step.kind is Kind.HOST_LINK:
                return place
        programs = ", ".join(printable(step.program) for step in self._steps) or "nothing"
        cure = "name a GNU-style linker with -fuse-ld=, and a Linux host with --target="
        raise UsageError(f"clang plans to run {programs}, and hipcc-py knows no host link in that; {cure}")

    @property
    def _host_link(self) -> Step:
        """Without `clang-linker-wrapper`, whose work is ours."""
        step = self._steps[self._link_place]
        return new_driver.unwrapped(step) if new_driver.is_wrapped(step) else step

    def _execute(self, steps: Sequence[Step]) -> None:
        if steps:
            self._session.execute([job._replace(group="link") for job in as_jobs(steps)])

    def _offloads_openmp(self) -> bool:
        """Whether the call asks for OpenMP, and its inputs hold device code that only clang's own link can handle."""
        asks = self._session.line.has("-fopenmp", "-fopenmp=") or any(map(new_driver.is_wrapped, self._steps))
        if not asks:
            return False
        return offloads_other_than_hip(self._host_link.argv)

    def _link_objects(self, request: LinkRequest) -> None:
        try:
            result = self._make_product(request)
        except FailedLink as failure:
            self._explain(failure.resolution)
            raise
        self._explain(result.resolution)
        if result.bundle and (folder := temps_folder(self._session.line)) is not None:
            save_device_link(result, folder, self._services)
        self._execute(self._steps[self._link_place + 1 :] if self._product is Product.PROGRAM else [])

    def _make_product(self, request: LinkRequest) -> LinkResult:
        line = self._session.line
        if self._product is Product.PROGRAM:
            return link(request, self._services)
        if self._product is Product.DEVICE_LINK:
            return device_link.device_link(request, self._services)
        if self._product is Product.STATIC_LIBRARY:
            inputs = [each.value for each in line.with_role(Role.INPUT) if not each.is_source]
            return device_link.static_library(request, [*self.objects, *inputs], self._services)
        if self._product is Product.CODE_OBJECTS:
            return device_link.code_objects(request, line.value("-o"), self._services)
        return device_link.bare_bundle(request, self._services)

    def _explain(self, resolution: Resolution) -> None:
        if names := self._session.line.values("--hipcc-why="):
            from hipcc_py.linker.resolve.why import explain

            messages.write(messages.STDOUT, explain(names, resolution))

    def _device_link_outline(self, targets: Sequence[TargetId]) -> list[Job]:
        native = [target for target in targets if target != SPIRV]
        lines = self._services.lld_lines(native) if native else {}
        inputs = ["<device code of the objects and members that the link needs>"]
        return [LldLink(line, each, {}).job(inputs, f"<code object for {each}>") for each, line in lines.items()]


def _refuse_misuse(session: Session) -> None:
    line = session.line
    if line.sources and line.has("--device-link"):
        name = printable(line.sources[0].value)
        raise UsageError(f"--device-link takes objects and archives; compile {name} with -fgpu-rdc -c first")
    if "" in line.values("--hipcc-why="):
        raise UsageError("--hipcc-why= needs the name of a member, a kernel or a symbol")
    session.refuse_if_input(line.value("-o") or "")
