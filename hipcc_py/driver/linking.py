"""One call's link: planned by clang before anything is compiled, and then handed to `linker`."""

from collections.abc import Sequence

from hipcc_py.bundler.errors import printable
from hipcc_py.bundler.output import write_chunks
from hipcc_py.bundler.processors import PROCESSORS
from hipcc_py.bundler.targets import TargetId
from hipcc_py.errors import UsageError
from hipcc_py.linker.jobs import Job
from hipcc_py.linker.request import LinkRequest

from . import linker_wrapper
from .link_line import Product, host_command, product_of
from .link_services import LinkServices
from .lld_line import sample_link
from .options import Role
from .saved_temps import stem
from .session import Session


class Linking:
    def __init__(self, session: Session) -> None:
        self._session, self._services = session, LinkServices(session)
        _refuse_misuse(session)
        self._product = product_of(session.line)
        self._output = session.line.value("-o") or "a.out"
        self.objects = [session.runner.scratch_path(f"{stem(each.value)}.o") for each in session.line.sources]
        """Where the call's sources are to be compiled to."""
        self._jobs = self._plan()
        if self._jobs and linker_wrapper.is_wrapped(self._jobs[0]):
            self._bypass_linker_wrapper()

    def targets_of_inputs(self) -> list[TargetId]:
        from hipcc_py.linker.forecast import forecast_targets

        return forecast_targets(self._jobs[-1].argv)

    def link(self, targets: Sequence[TargetId]) -> None:
        session, line = self._session, self._session.line
        if unknown := [target.processor for target in targets if target.processor not in PROCESSORS]:
            # Only clang can tell a typo from a processor newer than our table.
            self._services.device_link_commands(unknown)
        if session.dry_run:
            links_device_code = line.is_rdc or not self._product.has_host_link
            session.execute(self._device_link_outline(targets) if links_device_code else [])
            session.execute(self._jobs if self._product.has_host_link else [])
        elif self._product is Product.LEFT_TO_CLANG:
            session.execute(self._jobs)
        else:
            names = [(path, printable(source.value)) for path, source in zip(self.objects, line.sources, strict=True)]
            request = LinkRequest(self._jobs[0].argv, targets, session.policy, session.toolchain.lto_plugin, names)
            self._link_objects(request)

    def _plan(self) -> list[Job]:
        session = self._session
        for path in self.objects:
            write_chunks(path, [])  # clang plans only for inputs that exist
        command = host_command(session, self._product, self.objects)
        if self._product is Product.LEFT_TO_CLANG:  # it deletes an old archive even while it only plans
            command += ["-o", session.stage(self._output)]
        if session.line.is_rdc and (processors := [target.processor for target in session.targets.by_flag]):
            session.planner.ask([command, sample_link(session, processors)])  # the device link will want the second
        return session.planner.plan([command])[0]

    def _link_objects(self, request: LinkRequest) -> None:
        line = self._session.line
        if self._product is Product.PROGRAM:
            from hipcc_py.linker.link import link

            link(request, self._services)
            self._session.execute(self._jobs[1:])
            return
        from hipcc_py.linker import separate

        if self._product is Product.DEVICE_LINK:
            separate.device_link(request, self._services)
        elif self._product is Product.STATIC_LIBRARY:
            inputs = [each.value for each in line.with_role(Role.INPUT) if not each.is_source]
            separate.static_library(request, [*self.objects, *inputs], self._services)
        elif self._product is Product.CODE_OBJECTS:
            separate.code_objects(request, line.value("-o"), self._services)
        else:
            separate.bare_bundle(request, self._services)

    def _bypass_linker_wrapper(self) -> None:
        from hipcc_py.linker.forecast import offloads_other_than_hip

        if self._product is Product.PROGRAM and offloads_other_than_hip(self._jobs[0].argv):
            self._product = Product.LEFT_TO_CLANG
            self._jobs = [job.renamed(self._output, self._session.stage(self._output)) for job in self._jobs]
        if self._product is not Product.LEFT_TO_CLANG:
            self._jobs[0] = linker_wrapper.unwrapped(self._jobs[0])

    def _device_link_outline(self, targets: Sequence[TargetId]) -> list[Job]:
        from hipcc_py.linker.codegen.device_link import DeviceLink

        commands = self._services.device_link_commands([target.processor for target in targets]) if targets else {}
        inputs = ["<device code of the objects and members that the link needs>"]
        return [
            DeviceLink(commands[each.processor], each, {}).job(inputs, f"<code object for {each}>") for each in targets
        ]


def _refuse_misuse(session: Session) -> None:
    line = session.line
    if line.sources and line.has("--device-link"):
        name = printable(line.sources[0].value)
        raise UsageError(f"--device-link takes objects and archives; compile {name} with -fgpu-rdc -c first")
    if "" in line.values("--hipcc-why="):
        raise UsageError("--hipcc-why= needs the name of a member, a kernel or a symbol")
    session.refuse_if_input(line.value("-o") or "")
