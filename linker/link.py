"""A link, pass by pass."""

from collections.abc import Sequence

from hipcc_py.bundler.base.binary import Chunks, size_of
from hipcc_py.bundler.base.output import staged
from hipcc_py.bundler.gpu.targets import TargetId

from .codegen.generate import generate_code
from .host.host_linker import HostLinker
from .inputs.device_symbols import program_for, refuse_duplicates, refuse_host_only_code
from .interface.protocols import Driver, LinkDriver
from .interface.request import LinkRequest, Policy
from .registration import fat_binary
from .registration.objects import options_for_prelinked, write_registration
from .resolve.resolution import Resolution, resolve
from .resolve.target_choice import choose_targets
from .verification.openmp import refuse_foreign_code
from .verification.verify import Verifier


def link(request: LinkRequest, driver: LinkDriver) -> None:
    """Link device and host code. The output appears only if it keeps the promise."""
    host = HostLinker(request, driver)
    with staged(host.output) as output:
        resolution = resolve(host, output, request.targets)
        driver.resolved(resolution)
        if not host.is_relocatable:  # else the sections stay, for a later link
            refuse_foreign_code(resolution.files)

        policy = request.policy.for_libraries(resolution.read)
        verifier = Verifier(policy, driver.warn)
        verifier.check_inputs(resolution, request.targets)

        bundle = link_device_code(resolution, request.targets, policy, verifier, driver)
        objects = write_registration(bundle, resolution, driver)
        host.finish(output, objects, options_for_prelinked(resolution), size_of(bundle))

        verifier.check_output(output, host.output, bundle)
        verifier.conclude()
        host.publish_side_files(output)


def link_device_code(
    resolution: Resolution, requested: Sequence[TargetId], policy: Policy, verifier: Verifier, driver: Driver
) -> Chunks:
    """The fat binary of the units that a resolution took; empty if nothing needs one."""
    if not resolution.needs_device_link:
        return []
    refuse_host_only_code(resolution.registering_files, resolution.units)
    targets = choose_targets(resolution.units, requested, driver.warn)
    programs = {target: program_for(target, resolution.units) for target in targets}
    refuse_duplicates(programs.values())
    entries = fat_binary.entries_for(generate_code(programs, driver))
    verifier.check_linked_code(entries, programs, resolution.registering_files)
    return fat_binary.pack(entries, policy, driver.warn)
