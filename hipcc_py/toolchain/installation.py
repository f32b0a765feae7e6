"""Holds a toolchain that was found, and the facts that follow from where it is."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.gpu.releases import Release, release_of, runtime_release
from hipcc_py.bundler.llvm.bitcode import read_llvm_major

from .clang_location import locate_clang
from .clang_traits import ClangTraits
from .layouts import expand, runtime_library_in
from .variables import Setting

CXX_HIPCC_SINCE = (6, 2)  # before, `hipcc` is the script in Perl


class HipVersion(NamedTuple):
    major: int
    minor: int
    patch: int
    githash: str

    def __str__(self) -> str:
        no_hash = "9999" if self.major >= 7 else "0"  # as that release's hipcc prints it
        return f"{self.major}.{self.minor}.{self.patch}-{self.githash or no_hash}"

    @property
    def release(self) -> Release:
        return release_of(self.major, self.minor)


class Toolchain(NamedTuple):
    hip_path: str  # holds include/hip
    rocm_path: str
    version: HipVersion  # of the headers, which decides whose defaults apply
    clang: str
    device_libraries: tuple[str, ...]  # folders of bitcode; none if they are not installed
    runtime_folder: str | None  # holds libamdhip64
    hsa_path: str | None
    # Variables that name the wrong folder. As with hipcc, they matter only to a call that needs that part.
    wrong_device_libraries: Setting | None = None
    wrong_runtime: Setting | None = None

    @property
    def llvm_bin(self) -> str:
        """The folder of clang's own tools, behind any links and scripts."""
        return locate_clang(self.clang).folder

    @property
    def resource_folder(self) -> str | None:
        return locate_clang(self.clang).resource_folder

    @property
    def clang_major(self) -> int | None:
        return locate_clang(self.clang).major

    @property
    def traits(self) -> ClangTraits:
        return ClangTraits(self.clang_major or 0)

    @property
    def builtins_library(self) -> str | None:
        """Compiler-rt's helpers, which `_Float16` needs on the host."""
        machine, folder = os.uname().machine, self.resource_folder
        patterns = (f"lib/{machine}-*linux*/libclang_rt.builtins.a", f"lib/linux/libclang_rt.builtins-{machine}.a")
        return next((path for pattern in patterns for path in expand(folder, pattern)), None) if folder else None

    def has_gpu_runtime(self, name: str) -> bool:
        """Whether this part of compiler-rt was built for the GPU too."""
        folder = self.resource_folder
        return bool(folder and expand(folder, f"lib/amdg*-amd-amdhsa/libclang_rt.{name}.a"))

    @property
    def lto_plugin(self) -> str | None:
        return next(iter(expand(os.path.dirname(self.llvm_bin), "lib*/LLVMgold.so")), None)

    @property
    def runtime_library(self) -> str | None:
        return runtime_library_in(self.runtime_folder) if self.runtime_folder else None

    @property
    def runtime(self) -> Release | None:
        return runtime_release(filter(None, [self.runtime_library]))


def read_version(hip_path: str) -> HipVersion | None:
    for name in ("share/hip/version", "bin/.hipVersion", "include/hip/hip_version.h"):
        try:
            with open(os.path.join(hip_path, name), errors="replace") as file:
                fields = dict(re.findall(r'\bHIP_VERSION_([A-Z]+)(?:=| +)"?(\w*)', file.read())[::-1])
            return HipVersion(
                int(fields["MAJOR"]), int(fields["MINOR"]), int(fields["PATCH"]), fields.get("GITHASH", "")
            )
        except (OSError, KeyError, ValueError):
            continue
    return None


def device_library_llvm(folders: Sequence[str]) -> int | None:
    """The major version of the LLVM that wrote the device libraries."""
    for folder in folders:
        with suppress(Error):
            if major := read_llvm_major(map_file(os.path.join(folder, "ocml.bc"))):
                return major
    return None
