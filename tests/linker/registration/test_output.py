"""What the link writes: the bundle, its compression, shared libraries and the stack's permissions."""

import pytest
from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from tests.support import fat_binary
from tests.support.sandbox import GFX90A, RDC, TINY
from tests.support.toolchains import CLANG_19, CLANG_22, on_every_toolchain, on_toolchains

PROGRAM = "KERNEL(k) { *out = 1; } int main() { LAUNCH(k); return hipDeviceSynchronize(); }"
with_and_without_rdc = pytest.mark.parametrize("flags", [RDC, GFX90A], ids=["rdc", "no-rdc"])


@on_every_toolchain
def test_stack_is_not_executable(box):
    box.compile(RDC, main=PROGRAM)
    box.hipcc(f"{RDC} main.o -o prog")
    with open(box / "prog", "rb") as file:
        (stack,) = ELFFile(file).iter_segments("PT_GNU_STACK")
    assert not stack["p_flags"] & P_FLAGS.PF_X


@on_toolchains(CLANG_19, CLANG_22)
def test_kernels_that_print_share_one_metadata_note(box):
    """COMGR drops a second note that has printf formats, kernels and all; clang 22 writes several."""
    source = 'extern "C" __device__ int printf(const char *, ...); KERNEL({0}) {{ printf("{0} %d", *out); }}'
    box.compile(f"{RDC} -fPIC -mprintf-kind=buffered", **{name: source.format(name) for name in "abc"})
    box.hipcc(f"{RDC} -shared a.o b.o c.o -o libk.so")
    assert box.kernels("libk.so") == {"gfx90a": ["a", "b", "c"]}
    assert [entry.metadata_note_count() for entry in fat_binary.entries(box / "libk.so")] == [1]


@on_every_toolchain
def test_each_gpu_finds_its_code_object(box):
    flags = f"{RDC} --offload-arch=gfx1030"
    box.compile(flags, main=PROGRAM)
    box.hipcc(f"{flags} main.o -o prog")
    assert box.launch("prog", gpu="gfx90a").kernels == ["k"]
    assert box.launch("prog", gpu="gfx1030").kernels == ["k"]


@on_every_toolchain
def test_program_and_shared_library_each_launch_their_own_kernels(box):
    box.compile(
        f"{RDC} -fPIC",
        lib="KERNEL(in_library) {} void go() { LAUNCH(in_library); }",
        main="KERNEL(in_program) {} void go(); int main() { LAUNCH(in_program); go(); return hipDeviceSynchronize(); }",
    )
    box.hipcc(f"{RDC} -shared lib.o -o libk.so")
    box.hipcc(f"{RDC} main.o -L. -lk -Wl,-rpath,$ORIGIN -Wl,--export-dynamic -o prog")
    assert box.kernels("prog") == {"gfx90a": ["in_program"]}
    assert box.launch("prog").kernels == ["in_program", "in_library"]


@on_every_toolchain
def test_rdc_and_ordinary_objects_mix(box):
    box.compile(GFX90A, plain="KERNEL(plain) {} void go() { LAUNCH(plain); }")
    box.compile(RDC, main="KERNEL(rdc) {} void go(); int main() { LAUNCH(rdc); go(); return hipDeviceSynchronize(); }")
    box.hipcc(f"{RDC} main.o plain.o -o prog")
    assert box.launch("prog").kernels == ["rdc", "plain"]


@on_toolchains(CLANG_19, CLANG_22)
@with_and_without_rdc
def test_compression_is_version_2_for_the_rocm_6_3_runtime(box, flags):
    box.write("main.hip", PROGRAM)
    box.hipcc(f"{TINY} {flags} --offload-compress main.hip -o prog")
    assert fat_binary.bundles(box / "prog").startswith(fat_binary.COMPRESSED_MAGIC + b"\x02\x00")
    assert box.kernels("prog") == {"gfx90a": ["k"]}
    assert box.launch("prog").kernels == ["k"]


def test_compression_is_left_out_for_a_runtime_that_reads_none(box):
    box.compile(RDC, main=PROGRAM)
    box.hipcc(f"{RDC} --offload-compress main.o -o prog")
    assert fat_binary.bundles(box / "prog").startswith(fat_binary.PLAIN_MAGIC)
    assert box.launch("prog").kernels == ["k"]


@with_and_without_rdc
def test_only_the_output_is_left_behind(box, flags):
    box.write("main.hip", PROGRAM)
    box.hipcc(f"{TINY} {flags} main.hip")
    assert box.files() == {"main.hip", "a.out"}
    assert list(box.temporary_folder.iterdir()) == []
