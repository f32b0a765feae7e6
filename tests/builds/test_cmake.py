"""The toolchain file and the packages, with Debian's CMake 3 and PyPI's CMake 4.

The device function that the library's kernel calls is in an archive member with no host code, and no project passes
-fgpu-rdc to its link, so these programs link only if hipcc-py links them.
"""

import json

import pytest

from tests.builds.projects import AWKWARD, KERNELS, QUICK, VENV_BIN, assert_runs, make_prefix, write_sources
from tests.support.sandbox import HIPCC_PY, RDC
from tests.support.toolchains import CLANG_19

CMAKE_3, CMAKE_4 = "/usr/bin/cmake", str(VENV_BIN / "cmake")
GFX90A = "-DGPU_TARGETS=gfx90a"

PROJECTS = {
    "language": """
        project(demo LANGUAGES HIP)
        set_source_files_properties(helper.cpp library.cpp main.cpp PROPERTIES LANGUAGE HIP)
        add_compile_options(-fgpu-rdc)
        add_library(kernels STATIC helper.cpp library.cpp)
        add_executable(prog main.cpp)
        target_link_libraries(prog kernels)""",
    "package": """
        project(demo LANGUAGES CXX)
        find_package(hip 5.1 REQUIRED)
        add_library(kernels STATIC helper.cpp library.cpp)
        target_compile_options(kernels PUBLIC -fgpu-rdc)
        target_link_libraries(kernels PUBLIC hip::device)
        add_executable(prog main.cpp)
        target_link_libraries(prog kernels)""",
    "module": """
        project(demo LANGUAGES CXX)
        find_package(HIP MODULE REQUIRED)
        set_source_files_properties(helper.cpp library.cpp main.cpp PROPERTIES HIP_SOURCE_PROPERTY_FORMAT 1)
        hip_add_library(kernels STATIC helper.cpp library.cpp HIPCC_OPTIONS -fgpu-rdc)
        hip_add_executable(prog main.cpp HIPCC_OPTIONS -fgpu-rdc)
        target_link_libraries(prog kernels)""",
}


def configure(box, project, *options, cmake=CMAKE_4, generator="Ninja", env=QUICK, **run_options):
    prefix = make_prefix(box, AWKWARD)
    write_sources(box, folder="hipcc source")
    box.write("hipcc source/CMakeLists.txt", f"cmake_minimum_required(VERSION 3.21...4.0)\n{project}")
    toolchain = ["--toolchain", f"{prefix}/share/hipcc-py/toolchain.cmake"]
    return box.run([cmake, "-Shipcc source", "-Bbuild", "-G", generator, *toolchain, *options], env, **run_options)


def build(box, cmake=CMAKE_4, env=QUICK):
    result = box.run([cmake, "--build", "build"], env, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def targets_in_commands(box):
    box.run([CMAKE_4, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "build"], QUICK)  # without the first run's variables
    commands = [entry["command"].split() for entry in json.loads((box / "build/compile_commands.json").read_text())]
    return {word.removeprefix("--offload-arch=") for words in commands for word in words if "--offload-arch" in word}


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
@pytest.mark.parametrize("cmake", [CMAKE_3, CMAKE_4], ids=["cmake3", "cmake4"])
@pytest.mark.parametrize("style", PROJECTS)
def test_project_builds_and_launches(box, style, cmake, generator):
    configure(box, PROJECTS[style], GFX90A, cmake=cmake, generator=generator)
    assert "hipcc-py: warning" not in build(box, cmake)
    assert_runs(box, "build/prog")


def test_both_major_versions_are_under_test(box):
    assert [box.run([cmake, "--version"]).stdout.split()[2][0] for cmake in (CMAKE_3, CMAKE_4)] == ["3", "4"]


@pytest.mark.parametrize(
    ("style", "options", "variable", "expected"),
    [
        ("language", [], "gfx906,gfx90a", {"gfx906", "gfx90a"}),
        ("language", ["-DCMAKE_HIP_ARCHITECTURES=gfx908", GFX90A], "gfx906", {"gfx908"}),
        ("package", ["-DAMDGPU_TARGETS=gfx908;gfx90a:xnack-"], "gfx906", {"gfx908", "gfx90a:xnack-"}),
        ("package", ["-DCMAKE_HIP_ARCHITECTURES=gfx908", GFX90A], "", {"gfx90a"}),
        ("package", [], "gfx906", {"gfx906"}),
    ],
)
def test_users_targets_win(box, style, options, variable, expected):
    configure(box, PROJECTS[style], *options, env=QUICK | {"HCC_AMDGPU_TARGET": variable})
    assert targets_in_commands(box) == expected


def test_projects_default_targets_apply_until_the_user_chooses(box):
    default = 'set(GPU_TARGETS gfx908 CACHE STRING "")\nfind_package'
    configure(box, PROJECTS["package"].replace("find_package", default))
    assert targets_in_commands(box) == {"gfx908"}
    box.run([CMAKE_4, GFX90A, "build"], QUICK)
    assert targets_in_commands(box) == {"gfx90a"}


def test_project_with_its_own_targets_and_path_to_findhip(box):
    modules = "set(CMAKE_MODULE_PATH /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/cmake/hip)\nfind_package"
    project = PROJECTS["module"].replace("find_package", modules).replace("-fgpu-rdc", RDC)
    configure(box, project, cmake=CMAKE_3)
    build(box, CMAKE_3)
    assert_runs(box, "build/prog")


def test_findhip_and_a_shared_library_by_hip_path_alone(box):
    modules = 'list(APPEND CMAKE_MODULE_PATH "$ENV{HIP_PATH}/cmake")\nfind_package'
    project = PROJECTS["module"].replace("find_package", modules).replace("STATIC", "SHARED")
    write_sources(box)
    box.write("CMakeLists.txt", f"cmake_minimum_required(VERSION 3.10)\n{project}")
    box.run([CMAKE_3, "-Bbuild", GFX90A], QUICK | {"HIP_PATH": str(make_prefix(box)), "CXX": HIPCC_PY})
    build(box, CMAKE_3)
    assert box.launch("build/prog").kernels == KERNELS


def test_build_tree_survives_another_cmake(box):
    configure(box, PROJECTS["language"], GFX90A, cmake=CMAKE_3)
    box.run([CMAKE_4, "build"], QUICK)
    build(box)
    assert_runs(box, "build/prog")


@pytest.mark.parametrize(("options", "compiler"), [([], "Clang"), (["-DCMAKE_CXX_COMPILER=g++"], "GNU")])
def test_cxx_beside_the_hip_language(box, options, compiler):
    box.write("hipcc source/host.cpp", "int host_only() { return 1; }")
    project = (
        PROJECTS["language"].replace("LANGUAGES HIP", "LANGUAGES CXX HIP").replace("prog main", "prog host.cpp main")
    )
    if compiler == "GNU":
        project = project.replace("(-fgpu-rdc)", "($<$<COMPILE_LANGUAGE:HIP>:-fgpu-rdc>)")
    assert f"The CXX compiler identification is {compiler}" in configure(box, project, GFX90A, *options).stdout
    assert "hipcc-py: warning" not in build(box)
    assert_runs(box, "build/prog")


def test_variables_choose_another_runtime_than_the_prefixs(box):
    variables = QUICK | CLANG_19.build_variables
    configure(box, PROJECTS["package"], GFX90A, env=variables)
    build(box, env=variables)
    needed = box.run("readelf -d build/prog").stdout
    assert ("libamdhip64.so.6" in needed, "libamdhip64.so.5" in needed, AWKWARD in needed) == (True, False, False)
    box.toolchain = CLANG_19
    assert box.launch("build/prog").kernels == KERNELS


def test_package_that_depends_on_hip_is_found(box):
    box.write(
        "hipcc source/sum.cpp",
        """
        #include <hip/hip_runtime.h>
        #include <rocprim/warp/warp_reduce.hpp>
        extern "C" __global__ void sum(int *values) {
          __shared__ rocprim::warp_reduce<int, 8>::storage_type storage;
          rocprim::warp_reduce<int, 8>().reduce(values[threadIdx.x], values[0], storage);
        }
        int main() { sum<<<1, 8>>>(nullptr); return hipDeviceSynchronize(); }""",
    )
    project = """
        project(demo LANGUAGES CXX)
        set(CMAKE_CXX_STANDARD 14)
        find_package(rocprim REQUIRED)
        add_executable(prog sum.cpp)
        target_link_libraries(prog roc::rocprim_hip)"""
    configure(box, project, GFX90A)
    build(box, env={})
    assert box.launch("build/prog").kernels == ["sum"]


def test_host_code_uses_the_api_with_gcc(box):
    box.write("hipcc source/api.c", "#include <hip/hip_runtime_api.h>\nint main() { return hipDeviceSynchronize(); }")
    project = """
        project(demo LANGUAGES C)
        find_package(HIP 5 REQUIRED)
        add_executable(prog api.c)
        target_link_libraries(prog hip::host)"""
    configure(box, project)
    build(box)
    assert box.launch("build/prog").kernels == []


def test_too_old_a_hip_is_not_found(box):
    result = configure(box, "project(demo NONE)\nfind_package(hip 99 REQUIRED NO_DEFAULT_PATH)", check=False)
    assert result.returncode != 0
    assert 'compatible\n  with requested version "99"' in result.stderr


def test_broken_toolchain_is_explained(box):
    result = configure(box, PROJECTS["language"], env={"HIP_CLANG_PATH": "/nowhere"}, check=False)
    assert result.returncode != 0
    assert "HIP_CLANG_PATH=/nowhere" in result.stderr
