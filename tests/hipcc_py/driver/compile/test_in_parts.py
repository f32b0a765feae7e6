"""A heavy device pass is generated in parts, with the kernels that it would have whole."""

import shlex
import sys

import pytest

from tests.support.cached_compiles import QUICK, use_tiny_toolchain
from tests.support.machine_code import profile
from tests.support.sandbox import GFX90A
from tests.support.toolchains import CLANG_19, ROCM_7, on_toolchains

_AT_ANY_SIZE = """
import sys
from hipcc_py.driver.compile.passes import back_end
from hipcc_py.linker.codegen import kernel_parts
from hipcc_py.main import main
back_end.HEAVY, kernel_parts.PART_SIZE = 0, 1
sys.exit(main())
"""
FLAGS = f"{QUICK} {GFX90A} -std=c++17"
SOURCE = """
    __device__ int counter, big[1 << 16];
    __constant__ int table[4] = {1, 2, 3, 4};
    static __device__ int hidden;
    static __device__ __attribute__((noinline)) int helper(int x) { return x * x + table[x & 3]; }
    template <int N> __global__ void by(int *out) {
      __attribute__((shared)) int lds[64 * N];
      lds[*out] = helper(N) + counter + "text"[out[1]];
      big[N] = lds[out[2]];
    }
    KERNEL(store) { hidden = *out; }
    KERNEL(load) { *out = hidden; }
    int main() { LAUNCH(by<1>); LAUNCH(by<2>); LAUNCH(by<3>); LAUNCH(store); LAUNCH(load); }
"""


def compile_in_parts(box, output, env=None):
    command = [sys.executable, "-c", _AT_ANY_SIZE, *shlex.split(FLAGS), "-c", "a.hip", "-o", "a.o", "--hipcc-time"]
    report = box.run(command, env).stderr
    (box / "a.o").rename(box / output)
    return report


def assert_like_whole(box, source):
    use_tiny_toolchain(box)
    box.write("a.hip", source)
    report = compile_in_parts(box, "parts.o")
    box.hipcc(f"{FLAGS} -c a.hip -o a.o --hipcc-link=whole", {"HIPCC_PY_CACHE": "off"})
    assert profile(box / "parts.o") == profile(box / "a.o")
    assert box.kernels("parts.o") == box.kernels("a.o")
    return report


@on_toolchains(CLANG_19, ROCM_7)
def test_parts_hold_the_same_kernels_however_they_are_run(box):
    assert "generate code for gfx90a (3 times)" in assert_like_whole(box, SOURCE)
    for env in (
        {},
        {"HIPCC_PY_CACHE": "off", "HIPCC_PY_JOBS": "1"},
    ):
        compile_in_parts(box, "again.o", env)
        assert (box / "again.o").read_bytes() == (box / "parts.o").read_bytes()
    box.hipcc("parts.o -o prog")
    assert len(box.launch("prog").kernels) == 5


@on_toolchains(ROCM_7)
@pytest.mark.parametrize(
    ("more", "reason"),
    [
        ("__device__ int (*pointer)(int) = helper; KERNEL(call) { *out = pointer(1); }", "function pointers"),
        (
            "static __device__ __attribute__((noinline)) int in_lds(int i) { __attribute__((shared)) int s[9]; "
            "return s[i]++; } KERNEL(one) { *out = in_lds(*out); } KERNEL(two) { *out = in_lds(1); }",
            "uses LDS",
        ),
        (
            "static __device__ __attribute__((noinline)) int deep(int n) { return n ? deep(n - 1) * deep(n - 2) : 3; }"
            "KERNEL(one) { *out = deep(*out); }",
            "recursion",
        ),
    ],
    ids=["pointers", "lds", "recursion"],
)
def test_kernels_that_depend_on_each_other_stay_whole(box, more, reason):
    assert reason in assert_like_whole(box, SOURCE + more)
