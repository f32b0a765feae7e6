"""Describes one kernel in full: its arguments, and what limits its occupancy."""

from collections.abc import Iterator
from typing import NamedTuple

from hipcc_py.bundler.base.demangle import brief
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.notes import Metadata
from hipcc_py.bundler.files.device_code import DeviceCode, StrPath, iter_device_code

from .kernels import Kernel, bounds_of, read_kernels, with_sources


class Argument(NamedTuple):
    offset: int | None
    size: int | None
    kind: str  # such as "global_buffer", "by_value" or "hidden_block_count_x"
    name: str  # "" unless it was compiled with -fhip-kernel-arg-name


class KernelDetails(NamedTuple):
    kernel: Kernel
    arguments: tuple[Argument, ...]
    occupancy_bounds: dict[str, int]  # what each resource allows
    limited_by: tuple[str, ...]


def describe_kernel(path: StrPath, name: str) -> list[KernelDetails]:
    """The kernels of this name, on each target. It may be mangled, or lack its parameters, arguments or namespace."""
    return [details for _, details in find_kernel(path, name)]


def find_kernel(path: StrPath, name: str) -> Iterator[tuple[DeviceCode, KernelDetails]]:
    for code in iter_device_code(path):
        kernels = [each for each in read_kernels(code) if _is_called(each, name)]
        image = CodeObject(code.data) if kernels and code.kind == "code-object" else None
        metadata = {each[".name"]: each for each in image.kernels} if image else {}
        for kernel in with_sources(code, kernels):
            bounds = bounds_of(kernel, image) if image else {}
            limits = [resource for resource, waves in bounds.items() if waves == kernel.occupancy]
            limits = limits[:1] if "the hardware" in limits else limits
            yield code, KernelDetails(kernel, _arguments(metadata.get(kernel.mangled, {})), bounds, tuple(limits))


def _is_called(kernel: Kernel, name: str) -> bool:
    forms = (kernel.name, brief(kernel.name), brief(kernel.name).partition("<")[0])
    return name == kernel.mangled or any(form == name or form.endswith(f"::{name}") for form in forms)


def _arguments(metadata: Metadata) -> tuple[Argument, ...]:
    def number(value: object) -> int | None:
        return value if isinstance(value, int) else None

    listed = metadata.get(".args")
    return tuple(
        Argument(
            number(each.get(".offset")),
            number(each.get(".size")),
            str(each.get(".value_kind", "")),
            str(each.get(".name", "")),
        )
        for each in (listed if isinstance(listed, list) else ())
        if isinstance(each, dict)
    )
