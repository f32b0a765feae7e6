"""Exactly the needed archive members get in, whichever host linker decides."""

import pytest

from tests.support.sandbox import RDC, Sandbox
from tests.support.toolchains import CLANG_15, CLANG_19, on_every_toolchain, on_toolchains

on_every_linker = pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])


def build_objects(box: Sandbox) -> None:
    box.compile(
        f"{RDC} -fPIC",
        main="void go(); int main() { go(); return hipDeviceSynchronize(); }",
        kern="__device__ int twice(int); KERNEL(wanted) { *out = twice(*out); } void go() { LAUNCH(wanted); }",
        dev="__device__ int twice(int x) { return 2 * x; }",
        spare='KERNEL(spare) {} extern "C" void spare_host() {}',
        # Needed only for its device code, but its host code needs `greet`.
        chatty="""
            __device__ int twice(int x) { return 2 * x; }
            int greet();
            static int greeted = greet();
        """,
        greet='KERNEL(greeter) {} int greet() { return printf("hello"); }',
    )


@pytest.fixture(autouse=True)
def objects(prebuilt):
    prebuilt(build_objects)


def assert_only_wanted_kernel_is_linked(box: Sandbox) -> None:
    assert box.kernels("prog") == {"gfx90a": ["wanted"]}
    assert box.launch("prog").kernels == ["wanted"]


@on_every_toolchain
@on_every_linker
def test_unused_member_stays_out(box, linker):
    box.run("ar rcs libk.a dev.o spare.o kern.o")
    box.hipcc(f"{RDC} -fuse-ld={linker} main.o -L. -lk -o prog")
    assert_only_wanted_kernel_is_linked(box)


@on_every_linker
def test_members_of_the_same_name_are_told_apart(box, linker):
    for name in ("spare", "kern", "dev"):
        (box / name).mkdir()
        (box / f"{name}.o").rename(box / name / "x.o")
    box.run("ar qcs libk.a spare/x.o kern/x.o dev/x.o")
    box.hipcc(f"{RDC} -fuse-ld={linker} main.o libk.a -o prog")
    assert_only_wanted_kernel_is_linked(box)


@on_every_linker
def test_thin_archive_in_another_folder(box, linker):
    (box / "lib").mkdir()
    box.run("ar rcsT lib/libk.a spare.o kern.o dev.o")
    box.hipcc(f"{RDC} -fuse-ld={linker} main.o -Llib -lk -o prog")
    assert_only_wanted_kernel_is_linked(box)


@on_every_linker
def test_parentheses_and_long_names(box, linker):
    (box / "lib (old)").mkdir()
    (box / "kern.o").rename(box / "a member with a long name (1).o")
    box.run("ar rcs 'lib (old)/libk.a' spare.o 'a member with a long name (1).o' dev.o")
    box.hipcc(f"{RDC} -fuse-ld={linker} main.o 'lib (old)/libk.a' -o prog")
    assert_only_wanted_kernel_is_linked(box)


@on_every_linker
def test_member_needed_for_device_code_brings_its_host_code_and_what_that_needs(box, linker):
    box.run("ar rcs libchatty.a chatty.o")
    box.run("ar rcs libgreet.a greet.o")
    box.hipcc(f"{RDC} -fuse-ld={linker} libgreet.a libchatty.a main.o kern.o -o prog")
    assert box.kernels("prog") == {"gfx90a": ["greeter", "wanted"]}
    assert box.launch("prog") == (["wanted"], "hello")


@on_every_linker
def test_member_asked_for_with_dash_u_gets_in(box, linker):
    box.run("ar rcs libk.a spare.o kern.o dev.o")
    box.hipcc(f"{RDC} -fuse-ld={linker} -Wl,-u,spare_host main.o libk.a -o prog")
    assert box.kernels("prog") == {"gfx90a": ["spare", "wanted"]}


@on_every_linker
def test_users_link_map_is_written_and_the_linker_stays_quiet(box, linker):
    box.run("ar rcs libk.a spare.o kern.o dev.o")
    result = box.hipcc(f"{RDC} -fuse-ld={linker} -Wl,--gc-sections,-Map=prog.map main.o libk.a -o prog")
    assert (result.stdout, result.stderr) == ("", "")
    assert "kern.o" in (box / "prog.map").read_text()
    assert_only_wanted_kernel_is_linked(box)


def test_host_linker_chooses_between_an_archive_and_a_shared_library(box):
    box.run("ar rcs libk.a kern.o dev.o")
    box.hipcc(f"{RDC} -shared kern.o dev.o -o libk.so")
    box.hipcc(f"{RDC} main.o -L. -lk -o dynamic")
    box.hipcc(f"{RDC} main.o -L. -Wl,-Bstatic -lk -Wl,-Bdynamic -o static")
    assert not any(box.kernels("dynamic").values())
    assert box.kernels("static") == {"gfx90a": ["wanted"]}


@on_toolchains(CLANG_15, CLANG_19)
@pytest.mark.parametrize("ld", ["ld.bfd", "ld.gold", "{clang_folder}/ld.lld"], ids=["bfd", "gold", "lld"])
def test_output_of_ld_r_in_an_archive(box, ld):
    box.run([ld.format(clang_folder=box.toolchain.clang_folder), "-r", "kern.o", "dev.o", "-o", "merged.o"])
    box.run("ar rcs libk.a spare.o merged.o")
    box.hipcc(f"{RDC} main.o libk.a -o prog")
    assert_only_wanted_kernel_is_linked(box)
