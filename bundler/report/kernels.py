"""Lists kernels, with the resources that each takes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import reading
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.notes import Metadata
from hipcc_py.bundler.code_object.source_lines import source_lines
from hipcc_py.bundler.files.device_code import DeviceCode, StrPath, iter_device_code
from hipcc_py.bundler.gpu.occupancy import Needs, Occupancy, is_known
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.definitions import Definition, Disassembler, read_definitions
from hipcc_py.bundler.offload.spirv import read_spirv


class Kernel(NamedTuple):
    """One kernel on one target. A field is None if the file does not say: bitcode has no registers yet."""

    name: str  # demangled
    mangled: str
    file: str
    bundle: int
    target: str
    size: int | None = None  # of its machine code, in bytes
    vgprs: int | None = None  # from gfx90a on, this includes the AGPRs
    agprs: int | None = None
    sgprs: int | None = None
    vgpr_spills: int | None = None
    sgpr_spills: int | None = None
    lds: int | None = None  # bytes per workgroup, without dynamic shared memory
    scratch: int | None = None  # bytes per work-item
    dynamic_stack: bool | None = None  # whether it may need more scratch than that
    wavefront_size: int | None = None
    max_workgroup_size: int | None = None
    occupancy: int | None = None  # wavefronts per SIMD, at most
    source_file: str | None = None
    source_line: int | None = None


_METADATA_KEYS = {
    "vgprs": ".vgpr_count",
    "agprs": ".agpr_count",
    "sgprs": ".sgpr_count",
    "vgpr_spills": ".vgpr_spill_count",
    "sgpr_spills": ".sgpr_spill_count",
    "lds": ".group_segment_fixed_size",
    "scratch": ".private_segment_fixed_size",
    "wavefront_size": ".wavefront_size",
    "max_workgroup_size": ".max_flat_workgroup_size",
}


def list_kernels(path: StrPath, *, sources: bool = False) -> Iterator[Kernel]:
    """Each kernel at or under `path`, on each target. `sources` looks up source lines, which is much slower."""
    for code in iter_device_code(path):
        kernels = read_kernels(code)
        if sources:
            kernels = with_sources(code, kernels)
        yield from kernels


def named(code: DeviceCode, mangled: str) -> Kernel:
    return Kernel(demangle(mangled), mangled, code.file, code.bundle, code.target)


def read_kernels(code: DeviceCode) -> list[Kernel]:
    with reading(code.where):
        if code.kind == "bitcode":
            return [named(code, name) for name in bitcode.read_module(code.data).kernels]
        if code.kind == "spirv":
            return [named(code, name) for name in read_spirv(code.data).kernels]
        if code.kind != "code-object":
            return []
        image = CodeObject(code.data)
        return [_measured(named(code, each[".name"]), each, image) for each in image.kernels]


def _measured(kernel: Kernel, metadata: Metadata, image: CodeObject) -> Kernel:
    symbol = image.functions.get(kernel.mangled)
    values = {field: metadata.get(key) for field, key in _METADATA_KEYS.items()}
    numbers = {field: value for field, value in values.items() if type(value) is int and value >= 0}
    size, stack = symbol.size if symbol else None, bool(metadata.get(".uses_dynamic_stack"))
    kernel = kernel._replace(size=size, dynamic_stack=stack, **numbers)  # type: ignore[arg-type]
    occupancy = occupancy_of(kernel, image)
    return kernel._replace(occupancy=occupancy.waves) if occupancy else kernel


def occupancy_of(kernel: Kernel, image: CodeObject) -> Occupancy | None:
    """None if the file does not give all that it takes, or we do not know the processor's limits."""
    numbers = (kernel.wavefront_size, kernel.max_workgroup_size, kernel.vgprs, kernel.sgprs, kernel.lds)
    known = [each for each in numbers if each is not None]
    if len(known) < len(numbers) or image.target is None:
        return None
    needs = Needs(image.target.processor, *[*known, image.vgpr_blocks.get(kernel.mangled, 0)])
    return Occupancy(needs) if is_known(needs.processor, needs.wavefront) else None


def with_sources(code: DeviceCode, kernels: Sequence[Kernel], disassemble: Disassembler | None = None) -> list[Kernel]:
    """Some kernels of `code`, with their source lines if it has debug information."""
    if not kernels or code.kind == "spirv":
        return list(kernels)
    if code.kind == "bitcode":
        definitions = read_definitions((disassemble and disassemble(code.data)) or "")
        found = (definitions.get(kernel.mangled, Definition("")) for kernel in kernels)
        return [
            _located(kernel._replace(max_workgroup_size=each.max_workgroup_size), each.source)
            for kernel, each in zip(kernels, found, strict=True)
        ]
    image = CodeObject(code.data)
    addresses = {each.mangled: symbol.value for each in kernels if (symbol := image.functions.get(each.mangled))}
    lines = source_lines(image, set(addresses.values()))
    return [_located(kernel, lines.get(addresses.get(kernel.mangled, -1))) for kernel in kernels]


def _located(kernel: Kernel, source: tuple[str, int] | None) -> Kernel:
    return kernel._replace(source_file=source[0], source_line=source[1]) if source else kernel
