"""The toolchains that the tests use, and the marks that run a test on several of them.

`scripts/setup` installs the older ones on this machine. The current ones are in the root of `scripts/current-rocm`.
"""

import os
from dataclasses import dataclass, field
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
ROCM_6_3 = REPOSITORY / ".toolchains" / "rocm-6.3"
IN_CURRENT_ROCM = "IN_CURRENT_ROCM" in os.environ
_DEBIANS_LIBRARIES = [
    *Path("/usr/lib").glob("*/amdgcn/bitcode"),
    *Path("/usr/lib").glob("*/lib/clang/*/amdgcn/bitcode"),
]


@dataclass(frozen=True)
class Toolchain:
    name: str
    clang_folder: Path
    comgr: str  # the library, as dlopen takes it
    build_variables: dict[str, str] = field(default_factory=dict)
    run_variables: dict[str, str] = field(default_factory=dict)
    is_current: bool = False

    @property
    def is_here(self) -> bool:
        return self.is_current == IN_CURRENT_ROCM

    @property
    def major(self) -> int:
        return int(self.clang_folder.parent.name.removeprefix("llvm-"))

    @property
    def device_libraries(self) -> str:
        return self.build_variables.get("HIP_DEVICE_LIB_PATH") or str(_DEBIANS_LIBRARIES[0])


def _debian_rocm() -> Toolchain:
    """Clang 15 on Debian 12 and clang 17 on Debian 13. hipcc-py must find it unaided."""
    folders = [Path(f"/usr/lib/llvm-{major}/bin") for major in (15, 17)]
    folder = next((each for each in folders if (each / "clang").exists()), folders[0])
    return Toolchain("clang15", folder, "libamd_comgr.so")


def _newer_clang(major: int, **aids: str) -> Toolchain:
    """Debian's HIP headers with ROCm 6.3's libraries, chosen through hipcc's own variables alone."""
    folder, libraries = Path(f"/usr/lib/llvm-{major}/bin"), ROCM_6_3 / "lib"
    variables = {
        "HIP_CLANG_PATH": str(folder),
        "HIP_DEVICE_LIB_PATH": str(libraries / "amdgcn" / "bitcode"),
        "HIP_LIB_PATH": str(libraries),
    }
    comgr = str(libraries / "libamd_comgr.so")
    return Toolchain(f"clang{major}", folder, comgr, variables | aids, {"LD_LIBRARY_PATH": str(libraries)})


def _current_rocm(name: str, major: int, unaided: bool = False) -> Toolchain:
    folder = Path(f"/usr/lib/llvm-{major}/bin")
    return Toolchain(name, folder, "libamd_comgr.so", {} if unaided else {"HIP_CLANG_PATH": str(folder)}, {}, True)


ROCM_7 = _current_rocm("rocm7", 22, unaided=True)
CLANG_23 = _current_rocm("clang23", 23)
CLANG_24 = _current_rocm("clang24", 24)
CLANG_15 = _debian_rocm()
CLANG_19 = _newer_clang(19)
# Debian's headers need a macro that clang 22 no longer defines. __syncthreads does not link there.
CLANG_22 = _newer_clang(22, HIPCC_COMPILE_FLAGS_APPEND="-D__AMDGCN_WAVEFRONT_SIZE=64")


def on_toolchains(*toolchains: Toolchain) -> pytest.MarkDecorator:
    return pytest.mark.parametrize("toolchain", toolchains, ids=lambda toolchain: toolchain.name)


TOOLCHAINS = {each.name: each for each in (CLANG_15, CLANG_19, CLANG_22, ROCM_7, CLANG_23, CLANG_24)}
on_current_toolchains = on_toolchains(ROCM_7, CLANG_23, CLANG_24)
on_every_toolchain = on_toolchains(CLANG_15, CLANG_19, ROCM_7, CLANG_23, CLANG_24)
