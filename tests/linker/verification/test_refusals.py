"""A link refuses what cannot run, and goes on where it merely cannot judge."""

import pytest

from tests.support import fat_binary
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY
from tests.support.toolchains import CLANG_15, CLANG_19, ROCM_7, on_every_toolchain, on_toolchains

RENAMED = """
    #ifdef __HIP_DEVICE_COMPILE__
    constexpr int width = 64;
    #else
    constexpr int width = 32;
    #endif
    template <int N> __global__ void tile(int *) {}
    int main() { LAUNCH(tile<width>); }
"""
HOST_ALONE = "#ifndef __HIP_DEVICE_COMPILE__\nKERNEL(unseen) {}\n#endif\nKERNEL(seen) {} int main() {}"


@on_toolchains(CLANG_15, ROCM_7)
@pytest.mark.parametrize("flags", ["", "-fgpu-rdc", "-flto -fuse-ld=lld"])
def test_kernel_that_the_device_names_otherwise_is_refused(box, flags):
    box.write("main.hip", RENAMED)
    link = f"{TINY} {GFX90A} {flags} main.hip -o prog"
    assert_mentions(box.hipcc_error(link), "tile<32>", "tile<64>", "one name", "--hipcc-ignore=lost")
    assert box.hipcc(f"{link} --hipcc-ignore=stale,lost").stderr == ""
    checked = box.hipcc("check prog", check=False)
    assert checked.returncode == 1
    assert "tile<64>" in checked.stdout
    assert "Link it again" not in checked.stdout


@on_every_toolchain
@pytest.mark.parametrize("product", ["-o prog", "-shared -o lib.so", "--device-link"])
def test_kernel_that_no_target_has_is_refused(box, product):
    box.compile(f"{RDC} -fPIC", main=HOST_ALONE)
    assert_mentions(box.hipcc_error(f"main.o {product}"), "main.o", "unseen", "no target has them")


def test_unknown_kind_cannot_be_ignored(box):
    box.compile(GFX90A, main="int main() {}")
    assert_mentions(box.hipcc_error("main.o --hipcc-ignore=lsot"), "lsot", "lost")


@on_toolchains(CLANG_19)
def test_input_must_serve_some_of_the_links_targets(box):
    targets = "--offload-arch=gfx90a,gfx1030"
    box.compile(targets, main="KERNEL(a) {} void old(); int main() {}")
    box.compile("--offload-arch=gfx906", old="KERNEL(b) {} void old() {}")
    box.compile("--offload-arch=gfx90a:xnack-", some="KERNEL(c) {}")
    box.compile("--offload-arch=gfx10-3-generic -mcode-object-version=6 -nogpulib -w", generic="KERNEL(d) {}")
    box.compile(RDC, unlinked="KERNEL(e) {}")
    box.run("ar rcs libold.a old.o")
    assert_mentions(box.hipcc_error(f"{targets} main.o old.o -o prog"), "old.o (has gfx906)", "none of the link's")
    assert_mentions(box.hipcc_error("main.o unlinked.o old.o -o prog"), "old.o (has gfx906) lacks gfx90a")
    assert_mentions(box.hipcc_error(f"{targets} main.o -Wl,-u,_Z3oldv libold.a -o prog"), "libold.a(old.o)")
    assert box.hipcc(f"{targets} main.o libold.a -o prog").stderr == ""
    assert_mentions(box.hipcc(f"{targets} main.o some.o -o prog").stderr, "warning", "some.o")
    assert box.hipcc("--offload-arch=gfx1030 --hipcc-ignore=too-new,differing-targets main.o generic.o").stderr == ""


def test_what_check_calls_an_error_in_the_output_stops_the_link(box):
    """No input has a fat binary here: the damaged code object is plain data."""
    box.compile(GFX90A, kernel="KERNEL(k) {}")
    (entry,) = fat_binary.entries(box / "kernel.o")
    (box / "code.co").write_bytes(entry.image[:48] + bytes(4) + entry.image[52:])
    box.write("main.c", 'asm(".section .rodata; .incbin \\"code.co\\"; .text"); int main() {}')
    assert_mentions(box.hipcc_error("main.c -o prog"), "prog", "names no processor")
    box.hipcc("main.c -o prog --hipcc-ignore=empty")
    assert box.hipcc("check prog", check=False).returncode == 1


def test_format_that_is_newer_than_we_know_only_warns(box):
    box.compile(f"{GFX90A} --offload-compress", main="KERNEL(k) {} int main() {}")
    plain = (box / "main.o").read_bytes()
    (box / "main.o").write_bytes(
        plain.replace(b"__CLANG_OFFLOAD_BUNDLE__\x02", b"CCOB\x09\x00\x01\x00".ljust(25, b"x"))
    )
    said = box.hipcc(f"{GFX90A} main.o -o prog").stderr
    assert_mentions(said, "warning", "main.o", "cannot tell")
    assert said.count("warning") == 1
    assert box.hipcc("check prog", check=False).returncode == 1


@on_toolchains(CLANG_15, ROCM_7)
def test_variable_without_a_size_is_refused(box):
    box.compile(RDC, main="__device__ int none[0], next; KERNEL(k) { *out = none[next]; } int main() {}")
    assert_mentions(box.hipcc_error("main.o -o prog"), "main.o: none", "no size")


def test_hidden_variable_is_refused_only_if_the_host_asks_for_it(box):
    source = """namespace { __device__ int hidden; } __device__ int plain;
                KERNEL(k) { *out = hidden++; } int main() { return device_value(WHICH); }"""
    box.compile(GFX90A, idle=source.replace("WHICH", "plain"), asking=source.replace("WHICH", "hidden"))
    assert_mentions(box.hipcc_error("asking.o -o prog"), "asking.o", "hidden", "host code uses")
    box.hipcc("idle.o -o prog")
    box.launch("prog")


@on_toolchains(CLANG_15, ROCM_7)
def test_other_kernel_of_the_same_name_in_a_library_is_named(box):
    common = "template <class T> __global__ void harmless(T *p) { *p = 1; } __global__ void same(int *p) { *p = 1; }"
    user = "__global__ void reset(int *p) { *p = %d; } %s() { harmless<int><<<1, 1>>>(nullptr); return 0; }"
    box.compile(f"{GFX90A} -fPIC", lib=common + user % (1, "int solve"), main=common + user % (2, "int main"))
    box.hipcc("-shared lib.o -o libsolver.so")
    said = box.hipcc("main.o -Wl,--no-as-needed -L. -lsolver -o prog").stderr
    assert_mentions(said, "warning", "reset(int*), also in libsolver.so")
    assert "harmless" not in said
    assert "same(" not in said


def test_shared_library_for_other_gpus_is_named(box):
    box.compile("--offload-arch=gfx906 -fPIC", lib="KERNEL(k) {}")
    box.compile(GFX90A, main="int main() {}")
    box.hipcc("-shared lib.o -o libk.so")
    assert_mentions(box.hipcc(f"{GFX90A} main.o libk.so -o prog").stderr, "warning", "libk.so (has gfx906)")
