"""A link, pass by pass."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.binary import Chunks, size_of
from hipcc_py.bundler.errors import printable
from hipcc_py.bundler.output import staged
from hipcc_py.bundler.targets import TargetId

from . import fat_binary
from .codegen import generate_code
from .errors import LinkError, raise_all, report
from .host_linker import HostLinker, HostRun
from .host_tools import LinkDriver
from .inputs import InputFile
from .registration import options_for_prelinked, write_registration
from .request import Driver, LinkRequest, Policy
from .resolve import Resolution, resolve
from .runtime import runtime_release
from .symbols import duplicate_definitions, program_for
from .target_choice import choose_targets
from .verify import Verifier


def link(request: LinkRequest, driver: LinkDriver) -> None:
    """Link device and host code. The output appears only if it keeps the promise."""
    host = HostLinker(request, driver)
    with staged(host.output) as output:
        resolution = resolve(host, output, request.targets)
        verifier, bundle, objects = link_device_side(host.output, resolution, request, driver)

        options = [*options_for_prelinked(resolution), *host.room_for(resolution.files, size_of(bundle or []))]
        _check_same_members(host.finish(output, objects, resolution.probe, options), resolution)
        if os.path.exists(output):  # a linker that was only asked for its version writes nothing
            verifier.check_output(output, host.output, bundle)
        verifier.conclude()
        host.publish_side_files(output, objects)


def link_device_side(
    output: str, resolution: Resolution, request: LinkRequest, driver: LinkDriver
) -> tuple[Verifier, Chunks | None, list[str]]:
    """All but the host link: the findings so far, the new fat binary if one is needed, and the objects to add."""
    driver.resolved(resolution)
    _refuse_to_overwrite_an_input(output, resolution)
    policy = request.policy._replace(runtime=runtime_release(resolution.probe.read) or request.policy.runtime)
    verifier = Verifier(policy, driver.warn)
    verifier.check_finished_code(resolution.files, request.targets)
    verifier.check_prelinked_code(resolution.holders)
    if not resolution.needs_device_link and not resolution.units:
        return verifier, None, write_registration(None, resolution, driver)
    bundle = link_device_code(resolution, request.targets, policy, verifier, driver)
    objects = write_registration(bundle, resolution, driver)
    driver.linked(resolution, bundle, objects)
    return verifier, bundle, objects


def link_device_code(
    resolution: Resolution, requested: Sequence[TargetId], policy: Policy, verifier: Verifier, driver: Driver
) -> Chunks:
    """The fat binary of the units that a resolution took."""
    _refuse_host_only_code(resolution)
    targets = choose_targets(resolution.units, requested, driver.warn)
    programs = {target: program_for(target, resolution.units) for target in targets}
    raise_all(problem for program in programs.values() for problem in duplicate_definitions(program))
    code = generate_code(programs, driver)
    entries = [fat_binary.HOST_ENTRY, *(fat_binary.entry_for(target, code[target]) for target in targets)]
    verifier.check_linked_code(entries, programs, resolution.registering_files)
    return fat_binary.pack(entries, policy, driver.warn)


def _refuse_to_overwrite_an_input(output: str, resolution: Resolution) -> None:
    if os.path.isfile(output) and any(os.path.samefile(output, path) for path in resolution.probe.read):
        raise LinkError(report("the output is also an input:", [printable(output)], "Give -o another name."))


def _refuse_host_only_code(resolution: Resolution) -> None:
    if resolution.registering_files and not any(unit.has_device_code for unit in resolution.units):
        summary = "these inputs register kernels or variables, but hold no device code:"
        cure = "Compile them without --cuda-host-only, and do not strip their __CLANG_OFFLOAD_BUNDLE__ sections."
        raise LinkError(report(summary, (file.name for file in resolution.registering_files), cure))


def _check_same_members(final: HostRun, resolution: Resolution) -> None:
    changed: set[InputFile] = set(final.files) ^ set(resolution.files)
    if offenders := sorted(file.name for file in changed if file.units):
        summary = "the host linker changed its mind about these inputs while they were being linked:"
        raise LinkError(report(summary, offenders, "Link again once nothing else is writing them."))
