"""Each way to switch a build: the two toolchain files, amdclang++, the launcher, and PyTorch's ROCM_HOME."""

import json

import pytest

from tests.builds.projects import AWKWARD, KERNELS, assert_runs, make_prefix, write_sources
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, HIPCC_PY, RDC, TINY
from tests.support.toolchains import CLANG_15, CLANG_24, ROCM_7, on_every_toolchain, on_toolchains

# Debian 12 has CMake 3.25, and the current ROCm's root has CMake 4.
old_and_new = pytest.mark.parametrize(
    ("toolchain", "generator"), [(CLANG_15, "Unix Makefiles"), (ROCM_7, "Ninja")], ids=["cmake3-make", "cmake4-ninja"]
)
LANGUAGE = """
    project(demo CXX HIP)
    set_source_files_properties(helper.cpp library.cpp main.cpp PROPERTIES LANGUAGE HIP)
    add_compile_options($<$<COMPILE_LANGUAGE:HIP>:-fgpu-rdc>)
    add_library(kernels STATIC helper.cpp library.cpp unused.hip)
    add_executable(prog main.cpp plain.cpp)
    target_link_libraries(prog kernels)
"""


def build(box, project, generator, *options):
    write_sources(box)
    box.write("CMakeLists.txt", f"cmake_minimum_required(VERSION 3.25)\n{project}")
    box.run(["cmake", "-Bbuild", "-G", generator, "-DCMAKE_HIP_ARCHITECTURES=gfx90a", *options])
    box.run("cmake --build build -j2")


def options_for(switch, box):
    prefix = make_prefix(box, "rocm")
    clang = [f"-DCMAKE_HIP_COMPILER={prefix}/bin/amdclang++", f"-DCMAKE_HIP_COMPILER_ROCM_ROOT={prefix}"]
    if switch == "launcher" and box.toolchain.is_current:  # Debian 12's own clang and packages do not configure
        clang = [f"-DCMAKE_HIP_COMPILER={box.toolchain.clang_folder}/clang++"]
    options = {
        "hip-only": [f"--toolchain={prefix}/share/hipcc-py/hip-only.cmake"],
        "amdclang": [*clang, f"-DCMAKE_CXX_COMPILER={prefix}/bin/amdclang++"],
        "launcher": [*clang, f"-DCMAKE_PROJECT_INCLUDE={prefix}/share/hipcc-py/launcher.cmake"],
    }
    return options[switch]


@old_and_new
@pytest.mark.parametrize("switch", ["hip-only", "amdclang", "launcher"])
def test_hip_language_is_ours_and_cxx_stays_plain(box, generator, switch):
    box.write("plain.cpp", "#if defined __HIP__ || defined __OPTIMIZE__\n#error not plain C++\n#endif")
    unoptimised = "#ifdef __OPTIMIZE__\n#error hipcc's -O3\n#endif\n"
    box.write("unused.hip", unoptimised + "#include <hip/hip_runtime.h>\n__global__ void unused() {}")
    build(box, LANGUAGE, generator, *options_for(switch, box))
    assert_runs(box, "build/prog")  # clang's own link would add the unused kernel


@old_and_new
@pytest.mark.parametrize(
    ("switch", "languages"),
    [("hip-only", "HIP"), ("amdclang", "HIP"), ("launcher", "HIP"), ("launcher", "NONE")],
)
def test_cmake_does_not_name_a_guessed_target(box, generator, switch, languages):
    box.write("k.hip", "KERNEL(k) {} int main() {}")
    project = f"""
        cmake_minimum_required(VERSION 3.25)
        project(demo {languages})
        enable_language(HIP)
        try_compile(compiles SOURCES ${{CMAKE_SOURCE_DIR}}/k.hip)
        message("kernel compiles: ${{compiles}}")
        add_library(k OBJECT k.hip)
    """
    box.write("CMakeLists.txt", project)
    configured = box.run(["cmake", "-Bbuild", "-G", generator, *options_for(switch, box)], {"HIPFLAGS": TINY})
    assert "kernel compiles: TRUE" in configured.stderr
    result = box.run("cmake --build build", check=False)
    assert result.returncode
    assert_mentions(result.stdout + result.stderr, "has device code", "CMAKE_HIP_ARCHITECTURES")
    box.run(f"cmake build -D{'GPU_TARGETS' if switch == 'hip-only' else 'CMAKE_HIP_ARCHITECTURES'}=gfx90a")
    box.run("cmake --build build")
    assert box.kernels("build/CMakeFiles/k.dir/k.hip.o") == {"gfx90a": ["k"]}


@on_every_toolchain
def test_cmakes_hip_compiler_is_a_clang(box):
    clang = f"{make_prefix(box)}/bin/hippy++"
    box.write("k.hip", "KERNEL(k) {} int main() { LAUNCH(k); }")
    box.run(f"{clang} {TINY} {GFX90A} -Werror -S -emit-llvm --cuda-device-only k.hip -o k.ll")
    assert "optnone" in (box / "k.ll").read_text()
    box.run(f"{clang} -target amdgcn-amd-amdhsa -mcpu=gfx90a --hipcc-ignore=guessed-target k.ll -o k.co")
    box.run(f"{clang} {TINY} {GFX90A} -Werror k.hip -o prog")
    assert box.launch("prog").kernels == ["k"]
    box.run(f"{clang} {TINY} {RDC} -c k.hip")
    box.run(f"{clang} -Werror k.o -o without-hip-link")
    assert box.launch("without-hip-link").kernels == ["k"]


@old_and_new
@pytest.mark.parametrize("switch", ["toolchain", "amdclang"])
def test_precompiled_header_reaches_every_pass(box, generator, switch):
    prefix = make_prefix(box, AWKWARD)
    box.write("common.h", "#include <hip/hip_runtime.h>\ninline __device__ int answer() { return threadIdx.x; }")
    box.write("uses.cpp", "__device__ int use() { return answer(); }")
    project = """
        project(demo CXX)
        find_package(hip REQUIRED)
        add_compile_options(-fgpu-rdc)
        link_libraries(hip::device)
        add_library(kernels STATIC helper.cpp library.cpp)
        target_precompile_headers(kernels PRIVATE common.h)
        add_executable(prog main.cpp uses.cpp)
        target_precompile_headers(prog REUSE_FROM kernels)
        target_link_libraries(prog kernels)
    """
    options = {
        "toolchain": [f"--toolchain={prefix}/share/hipcc-py/toolchain.cmake", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"],
        "amdclang": [f"-DCMAKE_CXX_COMPILER={prefix}/bin/amdclang++", f"-DCMAKE_PREFIX_PATH={prefix}"],
    }
    build(box, project, generator, *options[switch])
    assert_runs(box, "build/prog")
    if switch == "toolchain":
        sources = [entry["file"] for entry in json.loads((box / "build/compile_commands.json").read_text())]
        assert len(sources) == 5
        box.run([f"{box.toolchain.clang_folder}/clang-check", "-p", "build", *sources])
    if switch == "toolchain" and box.toolchain.is_current:
        box.run("clang-tidy-22 -p build --checks=-*,misc-static-assert uses.cpp")
        box.run("clangd-22 --compile-commands-dir=build --check=uses.cpp --check-lines=9")


@on_toolchains(CLANG_15, ROCM_7)
def test_packages_offer_what_projects_read(box):
    prefix = make_prefix(box)
    project = """
        cmake_minimum_required(VERSION 3.25)
        project(demo CXX HIP)
        find_package(hip REQUIRED CONFIG)
        find_package(hip-lang ${hip_VERSION} REQUIRED CONFIG PATHS ${CMAKE_HIP_COMPILER_ROCM_ROOT} NO_DEFAULT_PATH)
        hip_add_interface_compile_flags(hip::device -Wall)
        get_target_property(macros hip::host INTERFACE_COMPILE_DEFINITIONS)
        message("${HIP_CXX_COMPILER}|${ROCM_PATH}|${GPU_TARGETS}|${GPU_BUILD_TARGETS}|${macros}|${amd_comgr_FOUND}")
    """
    box.write("CMakeLists.txt", project)
    said = box.run(f"cmake -Bbuild --toolchain {prefix}/share/hipcc-py/toolchain.cmake -DAMDGPU_TARGETS=gfx908").stderr
    rest = "|1" if box.toolchain.is_current else ";__HIP_PLATFORM_HCC__=1|"
    assert f"{prefix}/bin/hipcc|/usr|gfx908|gfx908|__HIP_PLATFORM_AMD__=1{rest}\n" in said


def test_toolchain_without_device_libraries_is_refused_when_cmake_configures(box):
    (box / "bare/include").mkdir(parents=True)
    (box / "bare/include/hip").symlink_to("/usr/include/hip")
    prefix = make_prefix(box, env={"ROCM_PATH": str(box / "bare"), "HIP_CLANG_PATH": str(CLANG_15.clang_folder)})
    box.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.25)\nproject(demo HIP)")
    result = box.run(f"cmake -Bbuild --toolchain {prefix}/share/hipcc-py/hip-only.cmake", check=False)
    assert result.returncode
    assert_mentions(result.stderr, "ocml.bc", "HIP_DEVICE_LIB_PATH")


@pytest.mark.parametrize("compiler", ["g++", str(CLANG_15.clang_folder / "clang++"), "sh"])
def test_launcher_hands_other_calls_over_with_their_streams_and_status(box, compiler):
    arguments = ["-c", "cat; echo hip >&2; exit 7", "hip"] if compiler == "sh" else ["-E", "-xc++", "-"]
    direct, launched = (
        box.run([*front, compiler, *arguments], input="#error no\n", check=False)
        for front in ([], [HIPCC_PY, "launch"])
    )
    assert direct.returncode
    assert (launched.returncode, launched.stdout, launched.stderr) == (direct.returncode, direct.stdout, direct.stderr)


def test_launcher_names_a_compiler_that_is_not_there(box):
    assert_mentions(box.hipcc_error("launch no-such-clang++ -c k.hip"), "no-such-clang++", "launch")


@on_toolchains(ROCM_7, CLANG_24)
@pytest.mark.parametrize("front", ["{ours} launch", "{ours} launch ccache", "ccache {ours} launch"])
def test_launcher_keeps_clangs_defaults_and_chains_with_ccache(box, front):
    flags = f"--rocm-device-lib-path={box.toolchain.device_libraries} {RDC}"
    clang = f"{front.format(ours=HIPCC_PY)} clang++-{box.toolchain.major} {flags}"
    write_sources(box, ".hip")
    box.write("check.h", "#ifdef __OPTIMIZE__\n#error optimised\n#endif")
    for name in ("main", "library", "helper", "helper"):
        box.run(f"{clang} {TINY} -include check.h -c {name}.hip")
    box.run("ar rcs libk.a library.o helper.o")
    box.run(f"{clang} --hip-link main.o -Wl,libk.a -no-hip-rt -lamdhip64 -o prog")  # clang 24 misses Debian's
    assert_runs(box, "prog")
    if "ccache" in front:
        mode = "preprocessed" if front.startswith("ccache") else "direct"
        assert f"{mode}_cache_hit\t1" in box.run("ccache --print-stats").stdout


@on_toolchains(CLANG_15, ROCM_7)
def test_amdclang_compiles_c_and_stands_behind_rocm_path(box):
    prefix = make_prefix(box)
    box.write("plain.c", "int main(void) { int class = 0; return class; }")
    box.run(f"{prefix}/bin/amdclang -Werror plain.c -o plain")
    write_sources(box, ".hip")
    box.run(
        f"{prefix}/llvm/bin/amdclang++ {TINY} {RDC} main.hip library.hip helper.hip -o prog", {"ROCM_PATH": str(prefix)}
    )
    assert_runs(box, "prog")


@on_toolchains(CLANG_15, ROCM_7)
def test_prefix_serves_the_commands_of_pytorchs_cpp_extension(box):
    """As torch.utils.cpp_extension 2.13 writes them, with ROCM_HOME at the prefix."""
    home = make_prefix(box)
    write_sources(box, ".hip")
    box.write("all.hip", '#include "helper.hip"\n#include "library.hip"\n#include "main.hip"')
    box.write("binding.cpp", "#include <hip/hip_runtime_api.h>\nint synchronise() { return hipDeviceSynchronize(); }")
    common = (
        f"-DTORCH_EXTENSION_NAME=ops -isystem {home}/include -fPIC -std=c++17 -D__HIP_PLATFORM_AMD__=1 -DUSE_ROCM=1"
    )
    device = f"-D__HIP_NO_HALF_OPERATORS__=1 -D__HIP_NO_HALF_CONVERSIONS__=1 {GFX90A} -fno-gpu-rdc"
    box.run(f"{home}/bin/hipcc -DWITH_HIP {common} {device} -c all.hip -o all.cuda.o")
    box.run(f"c++ -MMD -MF binding.o.d {common} -c binding.cpp -o binding.o")
    box.run(f"c++ binding.o all.cuda.o -shared -L{home}/lib -L{home}/hip/lib -lamdhip64 -o ops.so")
    assert box.kernels("ops.so") == {"gfx90a": KERNELS}
