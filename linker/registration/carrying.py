"""Makes one object that holds a fat binary, and the host parts of the members that only device code needs.

The final link may meet such a member again: in its archive, or carried by another device link.
"""

from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.binary import Chunks, map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.symbol_editing import with_definitions_changed, with_symbols
from hipcc_py.bundler.host.offload_entries import ENTRY_PREFIX
from hipcc_py.linker.host.host_tools import compile_for_host, join_objects
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.inputs.unit_symbols import FAT_BINARY, HANDLE, MANAGED_POINTER, WRAPPER
from hipcc_py.linker.interface.protocols import Driver
from hipcc_py.linker.resolve.resolution import Resolution

_CONSTRUCTOR_SECTIONS = (".init_array", ".ctors")


def joined(
    objects: Sequence[str], carried: Sequence[InputFile], resolution: Resolution, host_linker: str, driver: Driver
) -> Chunks:
    paths = [*objects, *(native_object(file, driver) for file in carried if len(host_part(file)))]
    file = elf.Elf(map_file(join_objects(host_linker, paths, driver)))
    if not carried:
        return [file.data]
    # For a member with constructors of its own, a clash is better than running them twice.
    weakened = {name for each in carried if not _has_own_constructors(each) for name in each.host_symbols().strong}
    # Each device link has its own copy of the variables, and the runtime aborts if one address is registered twice.
    leads = {name for each in carried for name in _leads_to_fat_binary(each)}
    private = leads | {name for each in carried for name in _variable_symbols(each)}
    # A weak default must not keep the final link from taking the member that overrides it.
    others = set(resolution.files).difference(carried)
    overridden = {name for each in carried for name in each.host_symbols().weak}
    overridden &= {name for each in others for name in each.host_symbols().strong}
    link_id = resolution.id
    renamed = {name: f".{link_id}{name}" if name.startswith(".") else f"{name}.{link_id}" for name in private}
    for_originals = [each._replace(bind=elf.STB_WEAK) for each in file.symbols if each.name in leads and each.defined]
    changed = elf.Elf(memoryview(b"".join(with_definitions_changed(file, weakened, renamed, overridden))))
    return with_symbols(changed, for_originals, {})


def native_object(file: InputFile, driver: Driver) -> str:
    if file.has_host_bitcode:
        return compile_for_host("member.bc", [host_part(file)], driver)
    path = driver.scratch_path("member.o")
    write_chunks(path, [host_part(file)])
    return path


def host_part(file: InputFile) -> memoryview:
    with file.open() as contents:
        return memoryview(bytes(contents.host))  # a copy, so that the file need not stay open


def _leads_to_fat_binary(file: InputFile) -> Iterator[str]:
    for name in file.fat_binary_references - {FAT_BINARY}:
        yield from (name, name.replace(FAT_BINARY, HANDLE))
    for unit in file.units:
        if unit.has_own_wrapper:
            yield from (f"{WRAPPER}_{unit.id}", f"{HANDLE}_{unit.id}")


def _variable_symbols(file: InputFile) -> Iterator[str]:
    strong = file.host_symbols().strong
    yield from (name for name, each in file.device_definitions().items() if each.kind == "variable" and name in strong)
    for name, _ in file.table_entries:
        yield from (ENTRY_PREFIX + name, MANAGED_POINTER + name)


def _has_own_constructors(file: InputFile) -> bool:
    with file.open() as contents:
        sections = contents.elf.sections if contents.elf else []
    count = sum(each.size // 8 for each in sections if each.name.startswith(_CONSTRUCTOR_SECTIONS))
    hips_own = 1 if file.fat_binary_references else 0
    return count > hips_own
