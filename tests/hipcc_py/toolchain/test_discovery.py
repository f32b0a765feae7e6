"""Finding ROCm in made-up trees with each distribution's layout."""

import os
from pathlib import Path

import pytest

from hipcc_py.console.errors import ToolchainError
from hipcc_py.toolchain.discovery import find_toolchain
from tests.support.toolchains import CLANG_15, CLANG_22

SPACK_HIP = "spack/hip-6.2.1-abc"

# The root that holds the headers, clang, the device libraries, the runtime, and how the user points at it.
LAYOUTS = {
    "amd-6": ("opt/rocm-6.2.0", "lib/llvm/bin/clang++", "amdgcn/bitcode", "lib", {}),
    "amd-amdclang": ("opt/rocm", "llvm/bin/amdclang++", "lib/llvm/lib/clang/19/lib/amdgcn/bitcode", "lib", {}),
    "amd-4": ("opt/rocm/hip", "../llvm/bin/clang++", "../amdgcn/bitcode", "lib", {}),
    "amd-elsewhere": ("sw/rocm", "llvm/bin/clang++", "amdgcn/bitcode", "lib", {"ROCM_PATH": "sw/rocm"}),
    "amd-core": ("opt/rocm/core-7.14", "lib/llvm/bin/clang++", "lib/llvm/amdgcn/bitcode", "lib", {}),
    "debian-13": (
        "usr",
        "lib/llvm-17/bin/clang++",
        "lib/llvm-17/lib/clang/17/amdgcn/bitcode",
        "lib/x86_64-linux-gnu",
        {},
    ),
    "fedora-40": ("usr", "lib64/llvm17/bin/clang++", "lib/clang/17/amdgcn/bitcode", "lib64", {}),
    "fedora-42": ("usr", "lib64/rocm/llvm/bin/clang++", "lib64/rocm/llvm/lib/clang/18/lib/amdgcn/bitcode", "lib64", {}),
    "conda": ("envs/gpu", "bin/clang++", "lib/amdgcn/bitcode", "lib", {"CONDA_PREFIX": "envs/gpu"}),
    "spack": (
        SPACK_HIP,
        "../llvm-amdgpu-6.2.1-def/bin/clang++",
        "../rocm-device-libs-6.2.1-ghi/amdgcn/bitcode",
        "lib",
        {"PATH": f"{SPACK_HIP}/bin"},
    ),
}


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    monkeypatch.setattr(os, "environ", {"PATH": "/nonexistent"})


def make(path: Path, text: str = "") -> str:
    path = Path(os.path.normpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return str(path)


def make_hip(root: Path, minor: int = 2) -> None:
    make(root / "include/hip/hip_runtime.h")
    make(root / "share/hip/version", f"HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR={minor}\nHIP_VERSION_PATCH=41134\n")
    make(root / "bin/hipcc")


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_is_found(tmp_path, name):
    root, clang, bitcode, runtime, variables = LAYOUTS[name]
    root = tmp_path / root
    make_hip(root)
    clang, bitcode, runtime = map(make, (root / clang, root / bitcode / "ocml.bc", root / runtime / "libamdhip64.so"))
    make(tmp_path / "spack/llvm-amdgpu-6.3.0-zzz/bin/clang++")
    os.environ.update({variable: str(tmp_path / value) for variable, value in variables.items()})

    found = find_toolchain(system_root=str(tmp_path))
    assert (found.hip_path, found.clang, str(found.version)) == (str(root), clang, "6.2.41134-0")
    assert (found.device_libraries, found.runtime_folder) == ((os.path.dirname(bitcode),), os.path.dirname(runtime))


def test_clang_that_wrote_the_device_libraries_wins_over_the_newest():
    assert (CLANG_22.clang_folder / "clang++").exists()
    assert find_toolchain().llvm_bin == str(CLANG_15.clang_folder)


def test_newest_of_several_releases_wins(tmp_path):
    for minor in (9, 10):
        make_hip(tmp_path / f"opt/rocm-6.{minor}.0", minor)
        make(tmp_path / f"opt/rocm-6.{minor}.0/llvm/bin/clang++")
    assert find_toolchain(system_root=str(tmp_path)).version.release == (6, 10)


def test_flag_outranks_variables(tmp_path):
    for name in ("flag", "variable"):
        make_hip(tmp_path / name)
        make(tmp_path / name / "llvm/bin/clang++")
    os.environ.update(ROCM_PATH=str(tmp_path / "variable"), HIP_PATH=str(tmp_path / "variable"))
    found = find_toolchain(rocm_path=str(tmp_path / "flag"))
    assert found.hip_path == found.rocm_path == str(tmp_path / "flag")


def test_missing_rocm_lists_where_it_looked(tmp_path):
    with pytest.raises(ToolchainError, match=rf"(?s){tmp_path}/opt/rocm\n.*{tmp_path}/usr\n.*ROCM_PATH"):
        find_toolchain(system_root=str(tmp_path))


def test_missing_clang_lists_where_it_looked(tmp_path):
    make_hip(tmp_path / "opt/rocm")
    with pytest.raises(ToolchainError, match=rf"(?s){tmp_path}/opt/rocm/llvm/bin\n.*HIP_CLANG_PATH"):
        find_toolchain(system_root=str(tmp_path))


def test_rocm_from_pip_is_found_though_its_runtime_has_only_a_versioned_name(tmp_path):
    make_hip(root := tmp_path / "env/lib/python3.12/site-packages/_rocm_sdk_core")
    (tmp_path / "env/lib64").symlink_to("lib")
    clang, runtime = make(root / "lib/llvm/bin/clang++"), make(root / "lib/libamdhip64.so.7")
    os.environ["VIRTUAL_ENV"] = str(tmp_path / "env")
    found = find_toolchain()
    assert (found.hip_path, found.clang, found.runtime_library) == (str(root), clang, runtime)
