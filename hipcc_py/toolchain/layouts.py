"""Lists where each distribution keeps the parts of ROCm, relative to an installation's root.

`{llvm}` stands for the LLVM major version that wrote the device libraries, and `{hip}` for the HIP version in the
name of a Spack prefix. Spack gives each package a prefix of its own, beside the others.
"""

import os
import re
from collections.abc import Iterable

from hipcc_py.bundler.base.folders import listing

STANDARD_ROOTS = ("opt/rocm", "opt/rocm-*", "usr", "usr/local")

HIP_FOLDERS = (
    "hip",  # AMD, before 5.2
    "core",  # AMD, from 7.14
    "core-[0-9]*",
)
# In a Python environment. The second is always there, and the first is a superset that has links and CMake packages.
PIP_ROOTS = tuple(
    f"{lib}/python3*/*-packages/_rocm_sdk_{part}" for part in ("devel", "core") for lib in ("lib", "lib64")
)

CLANG_FOLDERS = (
    "lib/llvm/bin",  # AMD, from 6.0
    "llvm/bin",  # AMD
    "lib64/rocm/llvm/bin",  # Fedora, from 42
    "../llvm-amdgpu-{hip}*/bin",  # Spack
    "lib/llvm-{llvm}/bin",  # Debian, Ubuntu
    "lib64/llvm{llvm}/bin",  # Fedora
    "lib/llvm/{llvm}/bin",  # Gentoo
    "bin",  # conda
)
CLANG_NAMES = ("clang++-{llvm}", "clang++", "amdclang++", "clang-{llvm}", "clang", "amdclang")

DEVICE_LIBRARY_FOLDERS = (
    "amdgcn/bitcode",  # AMD
    "lib/llvm/lib/clang/*/lib/amdgcn/bitcode",  # AMD, from 6.2
    "lib/llvm/amdgcn/bitcode",  # AMD, from 7.14, and pip
    "lib/bitcode",  # AMD, before 3.9
    "lib/amdgcn/bitcode",  # conda
    "lib64/amdgcn/bitcode",  # Fedora 38
    "lib/*-linux-gnu/amdgcn/bitcode",  # Debian 12
    "lib/llvm-*/lib/clang/*/amdgcn/bitcode",  # Debian 13, Ubuntu
    "lib64/rocm/llvm/lib/clang/*/lib/amdgcn/bitcode",  # Fedora, from 42
    "lib64/rocm/llvm/lib/clang/*/amdgcn/bitcode",
    "lib*/clang/*/amdgcn/bitcode",  # Fedora
    "lib*/clang/*/lib/amdgcn/bitcode",
    "../rocm-device-libs-{hip}*/amdgcn/bitcode",  # Spack
    "../llvm-amdgpu-{hip}*/amdgcn/bitcode",
)

RUNTIME_FOLDERS = ("lib", "lib64", "lib/*-linux-gnu")


def expand(root: str, pattern: str) -> list[str]:
    """The paths under `root` that match, the highest version first. Only `*` and `[0-9]` are special."""
    paths = [root]
    for part in pattern.split("/"):
        if "*" not in part:
            paths = [os.path.dirname(path) if part == ".." else os.path.join(path, part) for path in paths]
            continue
        matches = re.compile(re.escape(part).replace(r"\*", ".*").replace(r"\[0\-9\]", r"\d")).fullmatch
        paths = [os.path.join(path, name) for path in paths for name in _newest_first(filter(matches, listing(path)))]
    return [path for path in paths if os.path.exists(path)]


def runtime_library_in(folder: str) -> str | None:
    """A wheel holds no links, so pip's ROCm has only the name with a version."""
    names = ("libamdhip64.so", "libamdhip64.a", "libamdhip64.so.[0-9]*")
    return next((path for name in names for path in expand(folder, name) if os.path.isfile(path)), None)


def _newest_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: ([int(digits) for digits in re.findall(r"\d+", name)], name), reverse=True)


def is_system_folder(folder: str) -> bool:
    parent, name = os.path.split(folder)
    return (parent if name.endswith("-linux-gnu") else folder) in ("/usr/lib", "/usr/lib64", "/lib", "/lib64")
