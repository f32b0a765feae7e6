"""Objects, archives and bundles that are still to be linked."""

import pytest

from tests.support.sandbox import TINY
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_22, on_toolchains

TWO = "--offload-arch=gfx90a --offload-arch=gfx908"
SOURCES = {
    "a": "KERNEL(a) {} void one() { LAUNCH(a); }",
    "b": "KERNEL(b) {} void two() { LAUNCH(b); }",
    "main": "void one(), two(); int main() { one(); two(); return hipDeviceSynchronize(); }",
}


def assert_links_for_gfx90a_alone(box, inputs):
    box.hipcc(f"main.o {inputs} -o prog")
    assert box.kernels("prog") == {"gfx90a": ["a", "b"]}
    assert box.launch("prog").kernels == ["a", "b"]


@pytest.mark.parametrize(
    ("toolchain", "flags"),
    [(CLANG_15, ""), (CLANG_15, "-fgpu-rdc"), (CLANG_22, ""), (CLANG_22, "-fgpu-rdc")],
    ids=lambda each: getattr(each, "name", each),
)
def test_joined_objects_and_archives(box, flags):
    box.compile(f"{flags} {TWO}", **SOURCES)
    box.run("ld -r a.o b.o -o joined.o")
    box.write("notes.txt", "odd size")
    box.run("cp b.o a_name_that_is_too_long_for_the_header.o")
    box.run("ar rcsU libk.a notes.txt a.o a_name_that_is_too_long_for_the_header.o")
    for name in ("joined.o", "libk.a"):
        box.hipcc(f"repair {name} -o small-{name} --keep gfx90a")
        assert (box / f"small-{name}").stat().st_size < (box / name).stat().st_size
        assert_links_for_gfx90a_alone(box, f"small-{name}")
    assert box.run("ar t small-libk.a").stdout == box.run("ar t libk.a").stdout


@on_toolchains(CLANG_19)
@pytest.mark.parametrize("flags", ["-fgpu-rdc", "-fgpu-rdc -flto", "-fgpu-rdc --offload-new-driver"])
def test_unlinked_code_of_each_form(box, flags):
    box.write("a.hip", SOURCES["a"])
    box.run(f"{box.toolchain.clang_folder}/clang++ {TINY} -nogpulib {flags} {TWO} -c a.hip")
    box.hipcc("repair a.o --in-place --keep gfx90a")
    assert b"gfx908" not in (box / "a.o").read_bytes().replace(b"amdhsa--gfx908\0", b"")  # a section's old name
    box.hipcc("check a.o --gpu gfx90a")


def test_text_bundle(box):
    box.write("a.hip", SOURCES["a"])
    box.hipcc(f"{TINY} {TWO} -E a.hip -o a.ii")
    box.hipcc("repair a.ii --in-place --keep gfx908")
    listed = box.run(f"{box.toolchain.clang_folder}/clang-offload-bundler -type=ii -list -input=a.ii").stdout
    assert "gfx908" in listed and "host" in listed and "gfx90a" not in listed


def test_what_cannot_be_repaired_says_why(box):
    box.write("text", "no binary")
    box.run("cc -c -x c /dev/null -o plain.o")
    box.run("ar rcsT libthin.a plain.o")
    causes = {
        "text": "is no program",
        "plain.o": "no device code",
        "libthin.a": "thin",
        "absent": "cannot read",
    }
    for name, cause in causes.items():
        message = box.hipcc_error(f"repair {name} -o out")
        assert cause in message and message.count(f"{name}:") == 1
    assert "--in-place" in box.hipcc_error("repair plain.o")
