"""`hipcc-py prefix`: what it lays out, which toolchain that stands for, and what it leaves alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.builds.projects import AWKWARD, make_prefix
from tests.support.sandbox import HIPCC_PY
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_22, ROCM_6_3

SETTINGS = ["--hipcc-verbose=2", "--short-version"]


def settings(box, command=HIPCC_PY, env=None, *flags):
    lines = box.run([str(command), *SETTINGS, *flags], env).stdout.splitlines()
    return dict(line.split("=", 1) for line in lines[:-1])


def snapshot(folder):
    paths = [Path(parent, name) for parent, folders, files in os.walk(folder) for name in folders + files]
    return {path: (path.lstat().st_ino, path.lstat().st_mtime_ns) for path in paths if not path.is_dir()}


def amd_rocm(box, name="rocm"):
    """A tree in AMD's layout, with a package of its own."""
    root = box / name
    for path in ("bin/hipcc", "bin/hipcc.pl", "bin/hipify-perl", "include/thrust/sort.h", "lib/libamdhip64.so"):
        box.write(f"{name}/{path}", "")
    for path in ("include/hip/hip_runtime.h", "lib/cmake/hip/hip-targets.cmake", "lib/cmake/rocblas/x.cmake"):
        box.write(f"{name}/{path}", "")
    box.write(f"{name}/.info/version", "6.2.0")
    box.write(f"{name}/share/hip/version", "HIP_VERSION_MAJOR=6\nHIP_VERSION_MINOR=2\nHIP_VERSION_PATCH=41134")
    (root / "lib/llvm").symlink_to(CLANG_19.clang_folder.parent)
    return root


def test_prefix_has_rocms_shape(box):
    prefix = make_prefix(box)
    assert (prefix / "include/hip/hip_runtime.h").samefile("/usr/include/hip/hip_runtime.h")
    assert (prefix / "llvm/bin/clang").samefile(CLANG_15.clang_folder / "clang")
    for path in ("lib/libamdhip64.so", "lib/llvm/bin/clang", "amdgcn/bitcode/ocml.bc", "hip/cmake/FindHIP.cmake"):
        assert (prefix / path).is_file()
    # Behind -isystem, the C library's headers would break those of C++.
    assert not (prefix / "include/stdlib.h").exists()
    assert box.run([f"{prefix}/bin/hipcc", "--version"]).stdout == box.hipcc("--version").stdout


def test_amds_layout_is_mirrored_without_its_hipcc(box):
    root = amd_rocm(box)
    prefix = make_prefix(box, env={"ROCM_PATH": str(root)})
    for path in ("bin/hipify-perl", "include/thrust/sort.h", "lib/cmake/rocblas/x.cmake", ".info/version"):
        assert (prefix / path).samefile(root / path)
    assert not (prefix / "bin/hipcc.pl").exists()
    assert not (prefix / "lib/cmake/hip/hip-targets.cmake").exists()
    assert settings(box, HIPCC_PY, {"ROCM_PATH": str(prefix)}) == settings(box, HIPCC_PY, {"ROCM_PATH": str(root)})


@pytest.mark.parametrize(
    "variables",
    [
        {"HIP_PATH": "{}"},
        {"HIP_PATH": "{}/hip", "ROCM_PATH": "{}/"},
        {"ROCM_PATH": "{}", "HIP_LIB_PATH": "{}/lib"},
        {"HIP_PATH": "{}", "ROCM_PATH": "/usr"},
        {"PATH": "{}/bin:/usr/bin:/bin"},
        {"CONDA_PREFIX": "{}"},
    ],
    ids="+".join,
)
def test_prefix_is_never_taken_for_rocm(box, variables):
    prefix = make_prefix(box)
    variables = {name: value.format(prefix) for name, value in variables.items()}
    assert settings(box, HIPCC_PY, variables) == settings(box, prefix / "bin/hipcc", variables) == settings(box)
    before = snapshot(prefix)
    make_prefix(box, env=variables)
    assert snapshot(prefix) == before


def test_prefix_remembers_its_toolchain_and_variables_outrank_it(box):
    prefix = make_prefix(box, env=CLANG_19.build_variables)
    hipcc, expected = prefix / "bin/hipcc", settings(box, HIPCC_PY, CLANG_19.build_variables)
    assert settings(box, hipcc) == settings(box, HIPCC_PY, None, f"--rocm-path={prefix}") == expected
    assert settings(box, hipcc, CLANG_22.build_variables)["HIP_CLANG_PATH"] == str(CLANG_22.clang_folder)
    other = amd_rocm(box)
    assert settings(box, hipcc, {"ROCM_PATH": str(other)})["HIP_LIB_PATH"] == f"{other}/lib"


def test_scripts_work_after_a_move_and_through_links(box):
    make_prefix(box, env=CLANG_19.build_variables).rename(box / "it's $moved")
    for name in ("hipcc", "hipconfig"):
        (box / name).symlink_to(box / "it's $moved/bin" / name)
    assert settings(box, "./hipcc")["HIP_LIB_PATH"] == f"{ROCM_6_3}/lib"
    assert box.run("./hipconfig --path").stdout == str(box / "it's $moved")


def test_hipconfig(box):
    prefix = make_prefix(box, AWKWARD)
    version = box.hipcc("--short-version").stdout
    answers = {
        "--version": version.strip(),
        "-vn": version,
        "--newline --platform": "amd\n",
        "--compiler": "clang",
        "--runtime": "rocclr",
        "--rocmpath": str(prefix),
        "--hipclangpath": f"{prefix}/llvm/bin",
    }
    hipconfig = f"'{prefix}/bin/hipconfig'"
    assert {key: box.run(f"{hipconfig} {key}", {"HIPCC_VERBOSE": "7"}).stdout for key in answers} == answers
    assert f"HIP version    : {version}" in box.run(hipconfig).stdout
    assert "unknown option --wrong" in box.run(f"{hipconfig} --wrong", check=False).stderr


def test_gcc_can_use_hipconfigs_flags(box):
    flags = box.run([f"{make_prefix(box)}/bin/hipconfig", "--cpp_config"]).stdout
    box.write("api.cpp", "#include <cstdlib>\n#include <hip/hip_runtime_api.h>\nhipError_t status = hipSuccess;")
    box.run(f"g++ {flags} -c api.cpp")
    assert "status" in box.run("nm api.o").stdout


def test_default_folder_is_one_for_each_toolchain(box):
    first, again, other = (box.hipcc("prefix", env).stdout for env in ({}, {}, CLANG_19.build_variables))
    assert first == again != other
    assert first.startswith(f"{box.variables['HOME']}/.local/share/hippy/")


def test_module_lays_out_the_same_prefix_as_the_command(box):
    before = snapshot(make_prefix(box))
    box.run([sys.executable, "-m", "hipcc_py", "prefix", "prefix"])
    assert snapshot(box / "prefix") == before


def test_another_toolchain_replaces_ours_and_nothing_else(box):
    mine = ["prefix/notes.txt", "prefix/bin/tool", "prefix/lib/libhsa-runtime64.so", "prefix/cmake/mine.cmake"]
    for path in mine:
        box.write(path, "mine")
    prefix = make_prefix(box, env={"ROCM_PATH": str(amd_rocm(box))})
    assert (prefix / "include/thrust").is_symlink()
    make_prefix(box, env={"ROCM_PATH": "/usr"})
    assert not (prefix / "include/thrust").is_symlink()
    assert (prefix / "llvm/bin/clang").samefile(CLANG_15.clang_folder / "clang")
    assert [(box / path).read_text() for path in mine] == ["mine\n"] * len(mine)


@pytest.mark.parametrize("path", ["bin/hipcc", "include/hip/hip_runtime.h", "bin", "share"])
def test_others_files_in_the_way_are_refused(box, path):
    box.write(f"prefix/{path}", "mine")
    assert "did not write" in box.hipcc_error("prefix prefix")
    assert (box / "prefix" / path).read_text() == "mine\n"


def test_edited_file_is_not_overwritten(box):
    toolchain_file = make_prefix(box) / "share/hipcc-py/toolchain.cmake"
    toolchain_file.write_text("mine")
    assert "share/hipcc-py/toolchain.cmake" in box.hipcc_error("prefix prefix")
    assert toolchain_file.read_text() == "mine"


def test_nothing_is_written_through_a_link(box):
    for name in ("prefix", "elsewhere"):
        (box / name).mkdir()
    (box / "prefix/lib").symlink_to("../elsewhere")
    assert "\n    lib\n" in box.hipcc_error("prefix prefix")


def test_manifest_cannot_reach_outside(box):
    prefix = make_prefix(box)
    manifest = prefix / "share/hipcc-py/manifest"
    digest = next(line.split()[0] for line in manifest.read_text().splitlines() if line.endswith(" bin/hipconfig"))
    shutil.copy(prefix / "bin/hipconfig", box / "copy")
    (prefix / "up").symlink_to("..")
    with open(manifest, "a") as file:
        file.writelines(f"{digest} {path}\n" for path in ("../copy", box / "copy", "up/copy", "\0", ""))
    make_prefix(box)
    assert (box / "copy").exists()


@pytest.mark.parametrize(("folder", "message"), [("file", "is not a folder"), ("file/x", "Not a dir"), ("", "empty")])
def test_impossible_folder_is_refused(box, folder, message):
    box.write("file", "")
    assert message in box.hipcc_error(["prefix", folder])


def test_real_rocm_is_not_overwritten(box):
    assert "bin/hipcc" in box.hipcc_error("prefix rocm", {"ROCM_PATH": str(amd_rocm(box))})


@pytest.mark.parametrize("damage", ["rocm removed", "marker cut"])
def test_stale_prefix_says_so_and_the_cure_works(box, damage):
    prefix = make_prefix(box, env={"ROCM_PATH": str(amd_rocm(box))})
    if damage == "rocm removed":
        shutil.rmtree(box / "rocm")
    else:
        os.truncate(prefix / "share/hipcc-py/prefix", 20)
    variables = {"ROCM_PATH": str(prefix)}
    assert f"hipcc-py prefix {prefix}" in box.hipcc_error("--version", variables)
    make_prefix(box, env=variables)
    assert settings(box, HIPCC_PY, variables) == settings(box)


def test_later_format_is_neither_used_nor_overwritten(box):
    prefix = make_prefix(box)
    box.write("prefix/share/hipcc-py/prefix", "hipcc-py prefix, format 2")
    assert "format 2" in box.hipcc_error("--version", {"HIP_PATH": str(prefix)})
    assert "format 2" in box.hipcc_error("prefix prefix")


def test_missing_command_is_explained(box):
    (box / "hipcc-py").symlink_to(HIPCC_PY)
    box.run("./hipcc-py prefix prefix")
    (box / "hipcc-py").unlink()
    assert "which is gone" in box.run("prefix/bin/hipcc --version", check=False).stderr


def test_many_runs_at_once(box):
    command = [HIPCC_PY, "prefix", str(box / "prefix")]
    runs = [subprocess.Popen(command, env=box.variables, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [run.wait() for run in runs] == [0] * 4
    assert settings(box, box / "prefix/bin/hipcc") == settings(box)
