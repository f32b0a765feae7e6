"""Names, inputs and options that hipcc takes, and what clang learns from elsewhere than our command line."""

import re

import pytest

from hipcc_py import bundler
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY
from tests.support.toolchains import CLANG_15, CLANG_24, ROCM_7, on_current_toolchains, on_toolchains

PROGRAM = "KERNEL(k) { *out = 1; } int main() { LAUNCH(k); return hipDeviceSynchronize(); }"


@pytest.fixture(autouse=True)
def source(box):
    box.write("k.hip", PROGRAM)


@on_toolchains(CLANG_15, CLANG_24)
@pytest.mark.parametrize("name", ["gfx90a", "hip", "/proc/self/cwd/k.o"])
def test_output_may_have_any_name(box, name):
    box.write(written := name.rpartition("/")[2], "an older object")
    box.hipcc(f"{TINY} {GFX90A} -c k.hip -o {name}")
    assert box.kernels(written) == {"gfx90a": ["k"]}


@on_current_toolchains
def test_configuration_file_may_name_the_target_and_the_driver(box):
    box.write("site.cfg", f"--offload-new-driver {RDC}")
    assert box.hipcc(f"--config ./site.cfg {TINY} k.hip -o prog").stderr == ""
    assert box.launch("prog").kernels == ["k"]


@on_toolchains(ROCM_7, CLANG_24)
def test_script_may_stand_in_clangs_place(box):
    box.write("wrapper/clang++", f'#!/bin/sh\nexec {box.toolchain.clang_folder}/clang++ "$@"')
    (box / "wrapper/clang++").chmod(0o755)
    for folder, env in (("direct", {}), ("wrapped", {"HIP_CLANG_PATH": str(box / "wrapper")})):
        (box / folder).mkdir()
        box.hipcc(f"{TINY} {RDC} -g -gsplit-dwarf k.hip -o {folder}/prog", env)
    assert {each.name for each in (box / "wrapped").iterdir()} == {each.name for each in (box / "direct").iterdir()}
    assert box.launch("wrapped/prog").kernels == ["k"]


def test_working_directory_holds_the_inputs_and_outputs(box):
    box.write("build/other.hip", PROGRAM)
    box.hipcc(f"{TINY} {GFX90A} -working-directory build -MD -c other.hip")
    assert box.files() == {"k.hip", "build", "build/other.hip", "build/other.o", "build/other.d"}


@on_current_toolchains
@pytest.mark.parametrize(("stage", "name"), [("-c", "k.bc"), ("-S", "k.ll")])
def test_device_ir_is_linked(box, stage, name):
    box.hipcc(f"{TINY} {RDC} --offload-device-only -emit-llvm {stage} k.hip -o {name}")
    box.hipcc(f"{RDC} --offload-device-only --hip-link {name} -o k.co")
    assert box.kernels("k.co") == {"gfx90a": ["k"]}


@on_current_toolchains
def test_host_alone_may_be_sanitized(box):
    box.hipcc(f"{TINY} {RDC} -Werror -Xarch_host -fsanitize=address k.hip -o prog")
    assert "__asan_init" in box.run("nm prog").stdout
    assert box.kernels("prog") == {"gfx90a": ["k"]}


@on_toolchains(ROCM_7)
def test_single_split_dwarf_names_the_object(box):
    box.hipcc(f"{TINY} {GFX90A} -g -gsplit-dwarf=single -c k.hip -o out.o")
    dump = box.run(f"{box.toolchain.clang_folder}/llvm-dwarfdump out.o").stdout
    assert set(re.findall(r'DW_AT_dwo_name\s+\("(.*)"\)', dump)) == {"out.o"}


@on_toolchains(ROCM_7)
def test_static_texture_that_the_host_binds_is_refused(box):
    text = """
        #include <hip/hip_runtime.h>
        static texture<float, 1, hipReadModeElementType> samples;
        __global__ void fetch(float *p) { *p = tex1Dfetch(samples, 0); }
        int main() { return hipBindTexture(nullptr, samples, nullptr, 64); }
    """
    box.write("k.hip", text)
    message = box.hipcc_error("--offload-arch=gfx1100 -w k.hip -o prog")
    assert_mentions(message, "samples", "static")
    assert "#if" not in message
    box.write("k.hip", text.replace("static ", ""))
    assert box.hipcc("--offload-arch=gfx1100 -w k.hip -o prog").stderr == ""


@on_toolchains(ROCM_7)
@pytest.mark.parametrize("flags", [GFX90A, RDC])
def test_spirv_may_stand_beside_a_gpu(box, flags):
    box.hipcc(f"{TINY} {flags} --offload-arch=amdgcnspirv k.hip -o prog")
    assert [each.target for each in bundler.summarize(box / "prog")[0].targets] == ["gfx90a", "amdgcnspirv"]
    assert box.launch("prog").kernels == ["k"]


@on_toolchains(ROCM_7)
def test_openmp_device_code_never_vanishes(box):
    box.write("omp.cpp", "int on_gpu() { int x = 0;\n#pragma omp target map(x)\nx = 1;\nreturn x; }")
    box.run(f"{box.toolchain.clang_folder}/clang++ -fopenmp {GFX90A} -nogpulib -fPIC -c omp.cpp")
    box.hipcc(f"{TINY} {RDC} -fPIC -c k.hip")
    assert_mentions(box.hipcc_error("-shared k.o omp.o -o both.so"), "omp.o", "OpenMP")
    assert_mentions(box.hipcc_error(f"-shared -fopenmp {RDC} k.o omp.o -o both.so"), "omp.o", "k.o", "OpenMP")


@on_toolchains(ROCM_7)
def test_openmp_on_the_host_alone_links(box):
    box.write(
        "k.hip", PROGRAM + "\nvoid loop(int *p) {\n#pragma omp parallel for\nfor (int i = 0; i < 9; i++) p[i]++; }"
    )
    box.hipcc(f"{TINY} {RDC} -fopenmp k.hip -o prog")
    assert box.launch("prog").kernels == ["k"]
