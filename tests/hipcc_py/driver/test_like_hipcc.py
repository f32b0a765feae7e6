"""hipcc's defaults, options and variables."""

import pytest

from tests.support import fat_binary
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY
from tests.support.toolchains import on_every_toolchain

# Large functions, whose inlining depends on hipcc's default flags.
MATHS = """
    #include <hip/hip_runtime.h>
    __device__ double polish(double x) { return sin(x) * pow(x, 1.5) + erf(x) * tan(x); }
    __global__ void maths(double *values, int count) {
      for (int i = threadIdx.x; i < count; i += blockDim.x) values[i] = polish(values[i]) + polish(values[i + 1]);
    }
    int main() {}
"""


@pytest.mark.parametrize("flags", [f"{GFX90A} --offload-arch=gfx1030 -c", f"{GFX90A} -O1 -c", RDC])
def test_machine_code_equals_that_of_debians_hipcc(box, flags):
    box.write("maths.hip", MATHS)
    box.hipcc(f"{flags} maths.hip -o ours")
    box.debian_hipcc(f"{flags} maths.hip -o theirs")
    theirs = fat_binary.instructions(box / "theirs")
    assert ("gfx90a", "_Z5mathsPdi") in theirs
    assert fat_binary.instructions(box / "ours") == theirs


@on_every_toolchain
def test_sources_objects_and_archives_mix_in_one_call(box):
    box.compile(
        RDC, object="KERNEL(b) {} void from_object() { LAUNCH(b); }", member="__device__ int one() { return 1; }"
    )
    box.run("ar rcs libk.a member.o")
    box.write("plain.c", "int from_c(void) { int class = 0; return class; }")
    box.write(
        "main.cpp",
        """
        #include <hip/hip_runtime.h>
        __device__ int one();
        void from_object();
        extern "C" int from_c();
        extern "C" __global__ void a(int *out) { *out = one(); }
        int main() { a<<<1, 1>>>(nullptr); from_object(); return from_c() || hipDeviceSynchronize(); }
        """,
    )
    box.hipcc(f"{RDC} main.cpp object.o plain.c libk.a -o prog")
    assert box.launch("prog").kernels == ["a", "b"]


@pytest.mark.parametrize("suffix", ["cpp", "cxx", "cc", "cu", "hip"])
def test_source_is_compiled_as_hip(box, suffix):
    box.write(f"k.{suffix}", "KERNEL(k) {}")
    box.hipcc(f"{TINY} {GFX90A} -c k.{suffix}")
    assert box.kernels("k.o") == {"gfx90a": ["k"]}


def test_cxx_stays_cxx_when_the_variable_says_so(box):
    box.write("plain.cpp", "#ifdef __HIP__\n#error compiled as HIP\n#endif\nint main() { return 7; }")
    box.hipcc("plain.cpp -o prog", {"HIP_COMPILE_CXX_AS_HIP": "0"})
    assert box.run("./prog", check=False).returncode == 7


def test_genco_writes_a_bare_bundle(box):
    box.write("k.hip", "KERNEL(k) {}")
    box.hipcc(f"{TINY} {GFX90A} --genco k.hip -o k.co")
    assert (box / "k.co").read_bytes().startswith(fat_binary.PLAIN_MAGIC)
    assert box.kernels("k.co") == {"gfx90a": ["k"]}


def test_flags_are_appended_from_the_variables(box):
    box.write("main.hip", "KERNEL(NAME) {} int main() {}")
    variables = {"HIPCC_COMPILE_FLAGS_APPEND": "-DUNUSED -DNAME=chosen", "HIPCC_LINK_FLAGS_APPEND": "'-Wl,-Map=a map'"}
    box.hipcc(f"{TINY} {GFX90A} main.hip -o prog", variables)
    assert box.kernels("prog") == {"gfx90a": ["chosen"]}
    assert "a map" in box.files()


def test_verbose_prints_the_command(box):
    box.write("k.hip", "KERNEL(k) {}")
    assert_mentions(box.hipcc(f"{TINY} {GFX90A} -c k.hip", {"HIPCC_VERBOSE": "1"}).stdout, "hipcc-cmd:", "k.hip")


@on_every_toolchain
def test_version_names_hip_and_the_chosen_clang(box):
    clang_version = box.run([str(box.toolchain.clang_folder / "clang"), "-dumpversion"]).stdout.strip()
    assert_mentions(box.hipcc("--version").stdout, "HIP version:", f"clang version {clang_version}")


def test_dependency_file_names_the_object_and_its_headers(box):
    box.write("mine.h", "")
    box.write("k.hip", '#include "mine.h"\nKERNEL(k) {}')
    box.hipcc(f"{TINY} {GFX90A} --offload-arch=gfx906 -MD -MF k.d -c k.hip -o k.o")
    target, _, prerequisites = (box / "k.d").read_text().partition(":")
    assert target == "k.o"
    assert {"k.hip", "mine.h"} <= {word.removeprefix("./") for word in prerequisites.split()}


def test_preprocessed_text_goes_to_standard_output(box):
    box.write("k.hip", "int NAME;")
    assert_mentions(box.hipcc(f"{TINY} {GFX90A} -E -DNAME=expanded k.hip").stdout, "int expanded;")
