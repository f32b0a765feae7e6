"""Plans a prefix: our own scripts and CMake files, and links that give the toolchain the shape of AMD's."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from hipcc_py.bundler.base.folders import listing
from hipcc_py.driver.options import defaults
from hipcc_py.toolchain import layouts
from hipcc_py.toolchain.installation import Toolchain
from hipcc_py.toolchain.prefix_marker import MARKER, is_prefix, marker_contents

_DATA = Path(__file__).with_name("data")

_ALIASES = {
    "lib/cmake/hip-lang/hip-lang-config-version.cmake": "../hip/hip-config-version.cmake",
    "lib/llvm": "../llvm",  # AMD, from 6.0
    "cmake": "lib/cmake/hip",  # AMD, before 5.2, as are the rest
    **{f"hip/{name}": f"../{name}" for name in ("bin", "cmake", "include", "lib", "share")},
}
_FIND_HIP_FOLDERS = ("lib*/cmake/hip", "lib/*-linux-gnu/cmake/hip", "cmake", "hip/cmake", "share/cmake/hip")

# ROCm's share of a folder that holds other software too.
_PART_OF_ROCM = re.compile(r"(lib)?(hip|roc(?!k)|hsa|amd|rccl|miopen)", re.IGNORECASE)
# Through these a build would get back to the real hipcc.
_REPLACED = re.compile(r"hipcc|hipconfig|hipvars")


class PlainFile(NamedTuple):
    contents: bytes
    executable: bool = False


class Link(NamedTuple):
    target: str
    optional: bool = False  # gives way to whatever else has its name


Entry = PlainFile | Link


def plan_prefix(toolchain: Toolchain, command: str) -> dict[str, Entry]:
    """The entries by their paths in the prefix. `command` is the hipcc-py that it is to run."""
    plan: dict[str, Entry] = {MARKER: PlainFile(marker_contents(remembered_variables(toolchain)))}
    plan.update(_shipped_files(command, toolchain))
    plan.update(_toolchain_links(toolchain))
    plan.update((path, Link(target, optional=True)) for path, target in _ALIASES.items())
    folders = {str(folder) for path in plan for folder in Path(path).parents}
    for path, target in _rest_of_rocm(toolchain):
        if path not in folders and path.isprintable():
            plan.setdefault(path, Link(target, optional=True))
    return plan


def remembered_variables(toolchain: Toolchain) -> dict[str, str]:
    variables = {
        "HIP_PATH": toolchain.hip_path,
        "ROCM_PATH": toolchain.rocm_path,
        "HIP_CLANG_PATH": os.path.dirname(_real_clang(toolchain)),
        "HIP_DEVICE_LIB_PATH": os.pathsep.join(map(_past_prefix, toolchain.device_libraries)),
        "HIP_LIB_PATH": toolchain.runtime_folder,
    }
    return {name: value for name, value in variables.items() if value}


def _past_prefix(folder: str) -> str:
    """Resolve a prefix's links, but not others: an upgrade may move /opt/rocm on, and all parts must follow it."""
    path = Path(os.path.abspath(folder))
    return str(path.resolve() if any(is_prefix(str(parent)) for parent in path.parents) else path)


def _shipped_files(command: str, toolchain: Toolchain) -> Iterator[tuple[str, PlainFile]]:
    for source in sorted(filter(Path.is_file, _DATA.rglob("*"))):
        contents = source.read_bytes().replace(b"@HIPCC_PY@", os.fsencode(shlex.quote(command)))
        path, is_script = str(source.relative_to(_DATA)), source.parent.name == "bin"
        if source.name != "amdclang++":
            yield path, PlainFile(contents, is_script)
            continue
        yield path, PlainFile(_clang_script(contents, toolchain, "g++"), is_script)
        yield path.removesuffix("++"), PlainFile(_clang_script(contents, toolchain, "gcc"), is_script)


def _clang_script(template: bytes, toolchain: Toolchain, mode: str) -> bytes:
    """AMD's amdclang++ finds the ROCm around it. Ours must be told."""
    folder, name = os.path.split(_real_clang(toolchain))
    twin = name.replace("clang++", "clang") if mode == "gcc" else re.sub(r"clang(?!\+)", "clang++", name)
    has_twin = os.path.exists(os.path.join(folder, twin))
    flags = defaults.if_needed(defaults.flags_for_tools(toolchain))
    runtime = toolchain.runtime_folder
    linking = shlex.quote(f"-L{runtime}") if runtime and not layouts.is_system_folder(runtime) else ""
    if ".so." in (toolchain.runtime_library or ""):  # only the prefix has a libamdhip64.so
        linking += ' -L"${self%/*}/../lib"'
    words = {
        b"@CLANG@": shlex.quote(os.path.join(folder, twin if has_twin else name)),
        b"@CLANG_FLAGS@": shlex.join(flags if has_twin else [f"--driver-mode={mode}", *flags]),
        b"@LINK_FLAGS@": linking,
    }
    return re.sub(b"|".join(words), lambda match: os.fsencode(words[match[0]]), template)


def _real_clang(toolchain: Toolchain) -> str:
    folder, name = os.path.split(toolchain.clang)
    is_in_prefix = is_prefix(os.path.join(folder, "../.."))
    return os.path.join(toolchain.llvm_bin if is_in_prefix else folder, name)


def _toolchain_links(toolchain: Toolchain) -> Iterator[tuple[str, Link]]:
    yield "include/hip", Link(f"{toolchain.hip_path}/include/hip")
    for name in filter(str.isprintable, sorted(listing(toolchain.llvm_bin))):
        yield f"llvm/bin/{name}", Link(os.path.join(toolchain.llvm_bin, name))
    yield from ((f"llvm/bin/{name}", Link(f"../../bin/{name}")) for name in ("amdclang", "amdclang++"))
    for name in ("include", "lib"):
        for folder in layouts.expand(os.path.dirname(toolchain.llvm_bin), name):
            yield f"llvm/{name}", Link(folder, optional=True)
    if toolchain.device_libraries:
        yield "amdgcn/bitcode", Link(_past_prefix(toolchain.device_libraries[0]), optional=True)
    modules = (
        path
        for root in (toolchain.hip_path, toolchain.rocm_path)
        for folder in _FIND_HIP_FOLDERS
        for path in layouts.expand(root, f"{folder}/FindHIP.cmake")
    )
    if module := next(modules, None):
        yield "share/hipcc-py/rocm-modules", Link(os.path.dirname(module))


def _rest_of_rocm(toolchain: Toolchain) -> Iterator[tuple[str, str]]:
    """Paths and their targets, for the libraries and tools that builds expect beside HIP. The first of a name wins."""
    if toolchain.runtime_folder:
        yield from _mirror(toolchain.runtime_folder, "lib")
    if toolchain.runtime_library and not toolchain.runtime_library.endswith(".a"):
        yield "lib/libamdhip64.so", toolchain.runtime_library  # which pip's ROCm lacks
    for root in dict.fromkeys([toolchain.hip_path, toolchain.rocm_path]):
        for name in ("bin", "include", "share"):
            yield from _mirror(os.path.join(root, name), name)
        for pattern in layouts.RUNTIME_FOLDERS:
            for folder in layouts.expand(root, pattern):
                yield from _mirror(folder, "lib")
        if not _is_system(root):  # CMake finds the system's packages unaided, and they do not work from elsewhere
            yield from _mirror(os.path.join(root, "lib/cmake"), "lib/cmake")
            yield from _mirror(root, "")


def _mirror(folder: str, place: str) -> Iterator[tuple[str, str]]:
    is_shared = _is_system(folder) or place == "bin"
    for name in sorted(listing(folder)):
        target = os.path.join(folder, name)
        if (not is_shared or _PART_OF_ROCM.match(name)) and not _REPLACED.match(name) and not is_prefix(target):
            yield os.path.join(place, name), target


def _is_system(folder: str) -> bool:
    return bool(
        re.fullmatch(r"/usr(/local)?(/(include|share|lib(64)?|lib/[^/]+-linux-gnu))?", os.path.realpath(folder))
    )
