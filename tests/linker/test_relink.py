"""`repair --relink` on the programs that clang links without a word, and that then lack kernels."""

import pytest

from tests.support import fat_binary
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY, Sandbox
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_22, on_toolchains

MAIN = "void go(); KERNEL(main_kernel) {} int main() { LAUNCH(main_kernel); go(); return hipDeviceSynchronize(); }"
KERN = "__device__ int twice(int); KERNEL(lib_kernel) { *out = twice(1); } void go() { LAUNCH(lib_kernel); }"
BOTH = ["main_kernel", "lib_kernel"]


def library(box: Sandbox) -> None:
    box.compile(
        RDC,
        main=MAIN,
        kern=KERN,
        dev="__device__ int counter; __device__ int twice(int x) { return 2 * x + counter; }",
        dup="__device__ int twice(int x) { return x + x; }",
        unused="__device__ int nowhere(); KERNEL(unused_kernel) { *out = nowhere(); }",
    )
    box.compile("-fgpu-rdc --offload-arch=gfx90a:xnack-", off=KERN)
    box.compile("-fgpu-rdc --offload-arch=gfx90a:xnack+", on=MAIN)
    box.run("ar rcs libk.a kern.o dev.o")
    box.run("ar rcs libmore.a unused.o kern.o dev.o dup.o")


def clang_link(box: Sandbox, arguments: str) -> None:
    folder = box.toolchain.build_variables.get("HIP_LIB_PATH", "/usr/lib")
    clang = box.toolchain.clang_folder / "clang++"
    box.run(f"{clang} --hip-link -fgpu-rdc -no-hip-rt {arguments} -L{folder} -lamdhip64 -o prog")


@on_toolchains(CLANG_19)
@pytest.mark.parametrize(
    ("arguments", "inputs", "target"),
    [
        ("main.o libk.a", "main.o libk.a", "gfx90a"),
        ("--offload-arch=gfx906 main.o libk.a -s", "libmore.a main.o", "gfx90a"),
        (f"{GFX90A} --offload-arch=gfx906 main.o libk.a -Wl,--gc-sections", "main.o libmore.a", "gfx90a"),
        (f"{GFX90A} main.o off.o dev.o", "main.o off.o dev.o libmore.a", "gfx90a:xnack-"),
    ],
    ids=["no-arch", "other-arch-stripped", "extra-arch", "narrower-object"],
)
def test_lost_kernels_come_back(box, prebuilt, arguments, inputs, target):
    prebuilt(library)
    clang_link(box, arguments)
    assert box.hipcc("check prog", check=False).returncode == 1
    assert "--relink" in box.hipcc_error("repair prog -o fixed")
    box.hipcc(f"repair prog -o fixed --relink {inputs}")
    assert box.kernels("fixed") == {target: sorted(BOTH)}
    box.run("strip fixed")
    assert box.launch("fixed").kernels == BOTH


@on_toolchains(CLANG_15, CLANG_22)
def test_an_archive_that_clang_did_not_see(box, prebuilt):
    prebuilt(library)
    if box.toolchain is CLANG_15:
        box.debian_hipcc(f"{RDC} main.o -Wl,libk.a -o prog")
    else:
        clang_link(box, f"{GFX90A} main.o -Wl,libk.a")
    assert_mentions(box.hipcc_error("repair prog --in-place"), "lib_kernel", "--relink")
    box.hipcc("repair prog --in-place --relink main.o libmore.a")
    assert box.kernels("prog") == {"gfx90a": sorted(BOTH)}
    assert box.launch("prog").kernels == BOTH


@on_toolchains(CLANG_19)
def test_inputs_that_cannot_cure_it(box, prebuilt):
    prebuilt(library)
    clang_link(box, "main.o libk.a")
    assert "lib_kernel" in box.hipcc_error("repair prog -o fixed --relink main.o")
    assert "twice(int)" in box.hipcc_error("repair prog -o fixed --relink main.o kern.o")
    assert "neither an object nor an archive" in box.hipcc_error("repair prog -o fixed --relink main.hip")
    assert "not linked" in box.hipcc_error("repair main.o -o fixed --relink main.o")
    clang_link(box, f"{GFX90A} on.o off.o dev.o")
    assert_mentions(box.hipcc_error("repair prog -o fixed --relink on.o off.o dev.o"), "on.o", "off.o", "xnack")


@on_toolchains(CLANG_19)
def test_other_bundles_are_left_or_restored_from_their_objects(box, prebuilt):
    prebuilt(library)
    box.compile(f"{GFX90A} --offload-arch=gfx908", alone="KERNEL(alone) {}")
    clang_link(box, "alone.o main.o libk.a")
    box.hipcc("repair prog -o fixed --relink main.o libk.a --keep gfx90a")
    assert box.kernels("fixed") == {"gfx90a": ["alone", *sorted(BOTH)]}
    assert box.launch("fixed").kernels == BOTH
    box.hipcc("repair fixed --in-place --relink alone.o")
    assert sorted(entry.target for entry in fat_binary.entries(box / "fixed")) == ["gfx908", "gfx90a", "gfx90a"]


@on_toolchains(CLANG_19)
def test_a_bundle_that_shares_a_template_kernel_stays(box):
    shared = "template <int> __global__ void shared(int *) {}"
    box.compile(f"{GFX90A} --offload-arch=gfx908", alone=shared + "void go() { LAUNCH(shared<1>); }")
    box.compile(RDC, main=shared + "void more() { LAUNCH(shared<1>); }" + MAIN)
    clang_link(box, "alone.o main.o -s")
    before = fat_binary.entries(box / "prog")[:2]
    box.hipcc("repair prog --in-place --relink main.o")
    assert fat_binary.entries(box / "prog")[:2] == before
    assert box.launch("prog").kernels == ["main_kernel", "_Z6sharedILi1EEvPi"]


@on_toolchains(CLANG_22)
def test_a_program_of_the_new_offload_driver(box):
    box.write("main.hip", MAIN + "void go() {}")
    clang, flags = box.toolchain.clang_folder / "clang++", f"{RDC} --offload-arch=gfx908 --offload-new-driver -nogpulib"
    box.run(f"{clang} {TINY} {flags} -O1 -c main.hip")
    clang_link(box, f"{flags} main.o -s")
    box.hipcc("repair prog --in-place --keep gfx908")
    assert list(box.kernels("prog")) == ["gfx908"]
    box.hipcc("repair prog --in-place --relink main.o")
    assert box.launch("prog").kernels == ["main_kernel"]


@on_toolchains(CLANG_19)
def test_a_bundle_that_was_wiped(box, prebuilt):
    prebuilt(library)
    box.compile(GFX90A, alone="KERNEL(alone) {}", last="KERNEL(last) {}")
    box.hipcc("alone.o last.o main.o libk.a -o prog")
    data, bundles = (box / "prog").read_bytes(), fat_binary.bundles(box / "prog")
    first = bundles[: bundles.index(fat_binary.PLAIN_MAGIC, 1)]
    (box / "prog").write_bytes(data.replace(first, bytes(len(first))))
    assert "--relink" in box.hipcc_error("repair prog --in-place")
    box.hipcc("repair prog --in-place --relink alone.o main.o libk.a")
    assert box.kernels("prog") == {"gfx90a": ["alone", "last", *sorted(BOTH)]}
    assert box.launch("prog").kernels == BOTH
