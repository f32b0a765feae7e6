"""Runs a link, pass by pass."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from hipcc_py.bundler.base.binary import Chunks, size_of
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import staged
from hipcc_py.bundler.gpu.targets import TargetId

from .codegen.generate import generate_code
from .host.host_linker import HostLinker
from .inputs.device_symbols import program_for, refuse_duplicates, refuse_host_only_code
from .interface.errors import LinkError
from .interface.protocols import Driver
from .interface.request import LinkRequest
from .registration import fat_binary
from .registration.fat_binary_object import options_for_prelinked, write_registration
from .resolve.resolution import Resolution, resolve
from .resolve.target_choice import choose_targets
from .verification.openmp import refuse_foreign_code
from .verification.verify import Verifier


class LinkResult(NamedTuple):
    resolution: Resolution
    bundle: Chunks  # the fat binary; empty if nothing needs one
    objects: list[str]  # that hold and register it


class FailedLink(LinkError):
    """A link that failed after it had settled what is in it."""

    def __init__(self, cause: Error, resolution: Resolution) -> None:
        super().__init__(*cause.args)
        self.resolution = resolution


def link(request: LinkRequest, driver: Driver) -> LinkResult:
    """Link device and host code. The output appears only if it keeps the promise."""
    host = HostLinker(request, driver)
    with staged(host.output) as output:
        resolution = resolve(host, output, request.targets)._replace(has_later_link=host.is_relocatable)
        with verified(resolution, request, driver) as verifier:
            if not host.is_relocatable:  # else the sections stay, for a later link
                refuse_foreign_code(resolution.files)
            bundle = link_device_code(resolution, request.targets, verifier, driver)
            objects = write_registration(bundle, resolution, driver)
            host.finish(output, objects, options_for_prelinked(resolution), size_of(bundle))
            verifier.check_output(output, host.output, bundle, resolution.read)
        host.publish_side_files(output)
    return LinkResult(resolution, bundle, objects)


def link_device_code(
    resolution: Resolution, requested: Sequence[TargetId], verifier: Verifier, driver: Driver
) -> Chunks:
    """The fat binary of the units that a resolution took."""
    if not resolution.needs_device_link:
        return []
    refuse_host_only_code(resolution.registering_files, resolution.units)
    targets = choose_targets(resolution.units, requested, driver.warn)
    programs = {target: program_for(target, resolution.units) for target in targets}
    refuse_duplicates(programs.values())
    entries = fat_binary.entries_for(generate_code(programs, driver))
    verifier.check_linked_code(entries, programs, resolution.registering_files)
    return fat_binary.pack(entries, verifier.policy, driver.warn)


@contextmanager
def verified(resolution: Resolution, request: LinkRequest, driver: Driver) -> Iterator[Verifier]:
    """Check the inputs before the block, and report all findings after it."""
    verifier = Verifier(request.policy.for_libraries(resolution.read), request.targets, driver.warn)
    try:
        verifier.check_inputs(resolution)
        yield verifier
        verifier.conclude()
    except Error as error:
        raise FailedLink(error, resolution) from None
