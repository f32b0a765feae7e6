"""A build tree that an earlier release configured goes on building. The releases come from the project's history."""

import subprocess
import sys

import pytest

from tests.builds.projects import QUICK, assert_runs, write_sources
from tests.support.sandbox import HIPCC_PY
from tests.support.toolchains import CLANG_15, REPOSITORY, ROCM_7

PROJECT = """
    cmake_minimum_required(VERSION 3.21)
    project(demo HIP)
    add_compile_options(-fgpu-rdc)
    add_library(kernels STATIC helper.hip library.hip)
    add_executable(prog main.hip)
    target_link_libraries(prog kernels)
"""


@pytest.mark.parametrize(
    ("toolchain", "release", "file"),
    [(CLANG_15, "e2e8c67", "toolchain"), (ROCM_7, "e2e8c67", "toolchain"), (ROCM_7, "824a4de", "hip-only")],
    ids=["old-rocm-release-1", "release-1", "release-2"],
)
def test_tree_builds_after_an_upgrade_and_after_the_prefix_is_laid_out_again(box, tmp_path, release, file):
    (folder := tmp_path / "earlier").mkdir()
    archive = subprocess.check_output(["git", "archive", release, "hipcc_py", "bundler", "linker"], cwd=REPOSITORY)
    subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
    (command := folder / "hipcc-py").write_text(f"#!{sys.executable}\nfrom hipcc_py.main import main\nexit(main())\n")
    command.chmod(0o755)
    write_sources(box, ".hip")
    box.write("CMakeLists.txt", PROJECT)
    box.run(f"{command} prefix rocm")
    box.run(f"cmake -Bbuild --toolchain {box / 'rocm'}/share/hipcc-py/{file}.cmake -DGPU_TARGETS=gfx90a", QUICK)
    box.run("cmake --build build")

    command.unlink()
    command.symlink_to(HIPCC_PY)
    for _ in range(2):
        (box / "main.hip").touch()
        box.run("cmake --build build")
        assert_runs(box, "build/prog")
        box.hipcc("prefix rocm")
