"""Finds the files of a package that are alternatives: a library opens the one that fits the GPU.

rocBLAS ships a code object per GPU, hipBLASLt a folder, and MIOpen a shared library. Only the set must serve a GPU.
"""

import os
import re

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.files.containers import nested_name
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import TargetId

# A generic target, a processor or a family; then a stepping or a kind of family, and modes.
_GPU_NAME = re.compile(
    r"(gfx\d+(?:[-_]\d)?[-_]generic|gfx\d+[acxX]{0,2})"
    r"(?:[-_]?v\d+|[-_](?:strict|all|[di]gpu|dcgpu))?(?:[-:_]?(?:xnack|sramecc)[-+]?)*"
)


def is_for_one_gpu(binary: Binary) -> bool:
    """Whether it is loose code, with no host part, for one GPU or for as many as one kpack archive holds."""
    try:
        if binary.kind != "bundle":
            return binary.kind in ("code-object", "kpack")
        return all(place.is_final and len({each.processor for each in place.targets}) == 1 for place in binary.places())
    except Error:
        return False


def is_named_for_its_gpu(binary: Binary, name: str) -> bool:
    """Whether `name`, its path in a package, says which GPU or family all its code is for."""
    if not (named := tuple(match[1].rstrip("xX").replace("_", "-") for match in _GPU_NAME.finditer(name))):
        return False
    try:
        processors = {target.processor for place in binary.places() for target in place.targets}
    except Error:
        return False
    return bool(processors) and all(_names_of(processor) & set(named) for processor in processors)


def processor_in_name(name: str) -> TargetId | None:
    """The one processor or generic target that a file's own name holds."""
    named = [match[1] for match in _GPU_NAME.finditer(os.path.basename(name))]
    return TargetId(named[0]) if len(named) == 1 and named[0] in PROCESSORS else None


def without_gpu(name: str) -> str:
    """What the names in a set have in common."""
    return _GPU_NAME.sub("*", name)


def folder_of(binary: Binary) -> str:
    """The set of a loose file. Folders that differ only in the GPU that they are named for count as one."""
    *containers, last = binary.parts
    folder = without_gpu(os.path.dirname(last))
    parts = [*containers, folder] if folder else containers or ["."]
    return nested_name(parts)


def _names_of(processor: str) -> set[str]:
    """Its own, and those of its families without their X."""
    base = processor.removesuffix("-strict")
    return {base, base[:-1], base[:-2]}
