"""Makes the bundle that the runtime reads. Compiles without `-fgpu-rdc` use this too."""

from collections.abc import Callable, Mapping, Sequence

from hipcc_py.bundler.base.binary import Chunks
from hipcc_py.bundler.check.bundle_check import check_bundle
from hipcc_py.bundler.check.requirements import COMPRESSION_SINCE
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.code_object_writer import with_one_note
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.gpu.matching import SPIRV, SPIRV_ENTRY_ID
from hipcc_py.bundler.gpu.releases import format_release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.llvm.bitcode import is_bitcode
from hipcc_py.bundler.offload import compression
from hipcc_py.bundler.offload.bundle import HOST_ENTRY, Bundle, Entry, entry_id, table_size, write_bundle
from hipcc_py.linker.interface.errors import LinkError, report
from hipcc_py.linker.interface.request import Policy


def entries_for(code: Mapping[TargetId, memoryview]) -> list[Entry]:
    entries = (
        Entry(SPIRV_ENTRY_ID if target == SPIRV else entry_id(target, CodeObject(image).version), image)
        for target, image in code.items()
    )
    return [HOST_ENTRY, *map(finished, entries)]


def finished(entry: Entry) -> Entry:
    """The entry with one metadata note, if it is a code object."""
    return (
        entry._replace(payload=with_one_note(CodeObject(entry.payload)))
        if entry.target and elf.is_elf(entry.payload)
        else entry
    )


def require_loadable(name: str, entries: list[Entry]) -> None:
    """Stop a compile whose code objects no runtime would load. What a given runtime makes of them is for the link."""
    linked = [entry for entry in entries if entry.kind != "host" and not is_bitcode(entry.payload)]
    if linked and (errors := check_bundle(name, Bundle(linked, 0, table_size(entries)))[0]):
        raise LinkError(
            report("the runtime could not load this device code:", (each.with_place for each in errors), errors[0].cure)
        )


def pack(entries: Sequence[Entry], policy: Policy, warn: Callable[[str], None]) -> Chunks:
    """Lay out a bundle, compressed if that was asked for and the runtime can read the result."""
    bundle = write_bundle(entries)
    if not policy.compress:
        return bundle
    if policy.runtime and policy.runtime < COMPRESSION_SINCE[2]:
        has, needs = map(format_release, (policy.runtime, COMPRESSION_SINCE[2]))
        warn(
            f"--offload-compress has no effect: the HIP runtime is {has}, and compressed bundles need {needs}. "
            "Set HIP_LIB_PATH to a newer runtime."
        )
        return bundle
    return compression.compress(bundle, level=policy.compression_level)
