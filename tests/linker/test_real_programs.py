"""Programs on HIP's real headers: the example, and rocPRIM's templates."""

import shutil

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import RDC, Sandbox
from tests.support.toolchains import CLANG_15, CLANG_19, REPOSITORY, on_every_toolchain, on_toolchains

BUTTERFLY = "_Z9butterflyP15HIP_vector_typeIfLj2EEi"
ROCPRIM_UNIT = """
    #include <hip/hip_runtime.h>
    #include <iostream>  // rocPRIM 5.3 uses it without including it
    #include <rocprim/device/device_{algorithm}.hpp>
    hipError_t {algorithm}(int *in, int *out, void *scratch, size_t size) {{ return rocprim::{call}; }}
"""
ROCPRIM_CALLS = {
    "reduce": "reduce(scratch, size, in, out, 100000, rocprim::plus<int>())",
    "transform": "transform(in, out, 100000, rocprim::identity<int>())",
    "binary_search": "lower_bound(scratch, size, in, in, out, 100000, 100000)",
}


def build_example(box: Sandbox) -> None:
    """The library is built by clang itself, as CMake's HIP language does it."""
    shutil.copytree(REPOSITORY / "testdata" / "example", box.folder, dirs_exist_ok=True)
    tools, variables = box.toolchain.clang_folder, box.toolchain.build_variables
    device_libraries = box.toolchain.device_libraries
    installation = f"--rocm-path=/usr --hip-version=5.2.21153 --rocm-device-lib-path={device_libraries}"
    aids = variables.get("HIPCC_COMPILE_FLAGS_APPEND", "")
    box.run(f"{tools}/clang++ {installation} {aids} {RDC} -O3 -std=gnu++17 -x hip -c fft.cc -o fft.cc.o")
    box.run(f"{tools}/llvm-ar qc libfft.a fft.cc.o")
    box.hipcc(f"{RDC} -O3 -std=gnu++17 -c main.cc -o main.cc.o")


@on_every_toolchain
@pytest.mark.parametrize("archive", ["libfft.a", "-Wl,libfft.a"])
def test_kernel_with_printf_in_an_archive_launches(box, prebuilt, archive):
    prebuilt(build_example)
    box.hipcc(f"{RDC} -O3 -Wl,--export-dynamic main.cc.o -o prog {archive}")
    assert box.kernels("prog") == {"gfx90a": [BUTTERFLY]}
    assert box.launch("prog") == ([BUTTERFLY], "hipSuccess\n")


def test_inspect_shows_the_examples_kernel_and_target(box, prebuilt):
    prebuilt(build_example)
    box.hipcc(f"{RDC} main.cc.o libfft.a -o prog")
    assert_mentions(box.hipcc("inspect --kernels prog").stdout, "butterfly", "gfx90a")


@on_toolchains(CLANG_15, CLANG_19)
def test_rocprim_units_in_archives_launch(box):
    for algorithm, call in ROCPRIM_CALLS.items():
        box.write(f"{algorithm}.hip", ROCPRIM_UNIT.format(algorithm=algorithm, call=call))
    box.write(
        "main.cpp",
        """
        extern "C" int hipMalloc(void *, unsigned long), hipDeviceSynchronize();
        enum hipError_t {};
        typedef hipError_t Algorithm(int *, int *, void *, unsigned long);
        Algorithm reduce, transform, binary_search;
        int main() {
          const unsigned long size = 1 << 20;
          int *in, *out, *scratch;
          return hipMalloc(&in, size) || hipMalloc(&out, size) || hipMalloc(&scratch, size) ||
                 reduce(in, out, scratch, size) || transform(in, out, scratch, size) ||
                 binary_search(in, out, scratch, size) || hipDeviceSynchronize();
        }
        """,
    )
    box.hipcc(f"{RDC} -std=c++17 -c reduce.hip transform.hip binary_search.hip")
    box.run("c++ -c main.cpp")
    box.run("ar rcs libone.a reduce.o transform.o")
    box.run("ar rcs libtwo.a binary_search.o")
    box.hipcc(f"{RDC} main.o -L. -lone -Wl,libtwo.a -o prog")
    launched = box.launch("prog").kernels
    assert set(launched) <= set(box.kernels("prog")["gfx90a"])
    assert_mentions(" ".join(launched), "block_reduce_kernel", "identity", "lower_bound")


@on_every_toolchain
def test_debug_build_links_and_launches(box):
    box.write("dev.hip", "#include <hip/hip_runtime.h>\n__device__ int twice(int x) { return 2 * x; }")
    box.write(
        "main.hip",
        """
        #include <hip/hip_runtime.h>
        __device__ int twice(int);
        extern "C" __global__ void k(int *out) { *out = twice(threadIdx.x); }
        int main() { k<<<1, 1>>>(nullptr); return hipDeviceSynchronize(); }
        """,
    )
    box.hipcc(f"{RDC} -O0 -g main.hip dev.hip -o prog")
    assert box.launch("prog").kernels == ["k"]
