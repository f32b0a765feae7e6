"""Runs a device link without the host link: `--device-link`, `--emit-static-lib` and `--genco`.

Any C++ compiler can finish the first two. Its linker cannot know that device code needs a member, so the result
carries the host parts of such members.
"""

import os
import re
from collections.abc import Sequence

from hipcc_py.bundler.base.output import write_atomically, write_chunks
from hipcc_py.bundler.elf.archive import NewMember, write_archive
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE
from hipcc_py.bundler.host.relocatable import Relocatable
from hipcc_py.bundler.offload.bundle import unpack_bundle

from .host.host_linker import HostLinker, HostRun
from .inputs.objects import InputFile
from .interface.errors import LinkError, report
from .interface.protocols import Driver
from .interface.request import LinkRequest
from .link import LinkResult, link_device_code, verified
from .registration.carrying import host_part, joined, native_object
from .registration.fat_binary_object import registration_object, write_registration
from .resolve.resolution import resolve

_SYSTEM_ARCHIVE = re.compile(r"lib(c|c_nonshared|m(-.*|vec)?|pthread.*|gcc.*|(std|sup)?c\+\+.*|unwind|clang_rt.*)\.a")


def device_link(request: LinkRequest, driver: Driver) -> LinkResult:
    """Write one object, to be linked along with the same inputs."""
    host = HostLinker(request, driver)
    result, carried = _link(host, request, driver)
    write_atomically(host.output, joined(result.objects, carried, result.resolution, request.host_command[0], driver))
    return result


def static_library(request: LinkRequest, members: Sequence[str], driver: Driver) -> LinkResult:
    """Write an archive of the objects at the paths `members`, and of their fat binary."""
    host = HostLinker(request, driver)
    result, carried = _link(host, request, driver)
    kept = set(result.resolution.files) - set(carried)
    files = [file for file in host.inputs.all_files_in(members) if file in kept and _is_object(file)]
    # Nothing in an object of the new driver refers to its fat binary, so only being one member brings that along.
    objects = result.objects + [native_object(file, driver) for file in files if file.table_entries]
    contents = [(os.path.basename(file.place.name), host_part(file)) for file in files if not file.table_entries]
    fat_binary = joined(objects, carried, result.resolution, request.host_command[0], driver)
    contents.append(("hip-fatbin.o", memoryview(b"".join(fat_binary))))
    archive = [NewMember(name, data, sorted(Relocatable(data).host_symbols.defined)) for name, data in contents if data]
    write_atomically(host.output, write_archive(archive))
    return result


def bare_bundle(request: LinkRequest, driver: Driver) -> LinkResult:
    """Write the fat binary alone, for `hipModuleLoad`."""
    host = HostLinker(request, driver)
    result, _ = _link(host, request, driver, device_only=True)
    write_atomically(host.output, result.bundle)
    return result


def code_objects(request: LinkRequest, output: str | None, driver: Driver) -> LinkResult:
    """Write each target's code object to a file of its own."""
    result, _ = _link(HostLinker(request, driver), request, driver, device_only=True)
    entries = [entry for entry in unpack_bundle(b"".join(result.bundle)) if entry.target]
    if output and len(entries) > 1:
        cure = "Drop -o or --no-gpu-bundle-output, or name one target."
        raise LinkError(report("-o cannot name the code objects of:", (str(each.target) for each in entries), cure))
    for entry in entries:
        write_atomically(output or f"a.out-hip-{GPU_TRIPLE}-{entry.target}", [entry.payload])
    return result


def _link(
    host: HostLinker, request: LinkRequest, driver: Driver, device_only: bool = False
) -> tuple[LinkResult, list[InputFile]]:
    """The result, and the members that a host link would not take."""
    scratch = driver.scratch_path("probe")
    expected = host.probe(scratch)
    if roots := _members_of_a_lone_library(expected, host):
        expected = host.probe_with(roots, scratch)
    resolution = resolve(host, scratch, request.targets, device_only)._replace(has_later_link=True)
    with verified(resolution, request, driver) as verifier:
        bundle = link_device_code(resolution, request.targets, verifier, driver)
        objects = write_registration(bundle, resolution, driver)
        if device_only and not bundle:
            raise LinkError(report("the inputs hold no device code to link.", [], "Compile them with -fgpu-rdc."))
    if not objects:  # a build may run this step whether or not it has any device code
        objects = [driver.scratch_path("hip-fatbin.o")]
        write_chunks(objects[0], registration_object([], resolution))
    taken_anyway = set(expected.files)
    extra = (file for file in resolution.files if file not in taken_anyway)
    return LinkResult(resolution, bundle, objects), [file for file in extra if not _is_from_system(file)]


def _members_of_a_lone_library(probe: HostRun, host: HostLinker) -> list[InputFile]:
    """With no program among the inputs, every member counts that a program could ask for."""
    if any(file.units or "main" in file.host_symbols().strong for file in probe.files):
        return []
    files = host.inputs.all_files_in(probe.read)
    return [file for file in files if file.units and file.registers and _serves_the_host(file)]


def _serves_the_host(file: InputFile) -> bool:
    on_device = file.device_definitions()
    own = (name for name in file.host_symbols().strong if name not in on_device and not name.startswith("__hip_"))
    return any(symbol.kind == "kernel" for symbol in on_device.values()) or any(own)


def _is_object(file: InputFile) -> bool:
    with file.open() as contents:
        return contents.elf is not None or file.has_host_bitcode


def _is_from_system(file: InputFile) -> bool:
    return bool(_SYSTEM_ARCHIVE.fullmatch(os.path.basename(file.archive_path or "")))
