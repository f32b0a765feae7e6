"""Programs and libraries really shrink and grow, however they were linked, and still run, also after strip."""

import os
import stat

import pytest
from elftools.elf.elffile import ELFFile

from tests.support import fat_binary
from tests.support.full_disk import with_room_for
from tests.support.sandbox import Sandbox
from tests.support.toolchains import CLANG_19, ROCM_7, on_toolchains

TARGETS = "--offload-arch=gfx90a --offload-arch=gfx908 --offload-arch=gfx1030"
BALLAST = "__device__ int ballast_{0}[20000] = {{7}};"
LINKS = {
    "pie": "",
    "no-pie": "-no-pie",
    "relr": "-Wl,-z,pack-relative-relocs",
    "lld": "-fuse-ld=lld",
    "gold": "-fuse-ld=gold",
    "own-segment": "-Wl,--section-start=.hip_fatbin=0x10000000",
    "64k-pages": "-Wl,-z,max-page-size=65536,-z,noseparate-code",
    "shared": "-shared",
    "shared-lld": "-shared -fuse-ld=lld -Wl,--build-id=none",
}


def objects(box: Sandbox) -> None:
    box.compile(
        f"-fPIC {TARGETS}",
        first=BALLAST.format(1) + "KERNEL(a) {} int one() { LAUNCH(a); return device_value(*ballast_1); }",
        second=BALLAST.format(2) + "KERNEL(b) {} int two() { LAUNCH(b); return device_value(*ballast_2); }",
    )
    # A throw needs .eh_frame, which lies behind the fat binary in the same segment.
    box.write("thrower.cpp", "int one(), two(); void go() { int sum = one(); throw sum + two(); }")
    box.write(
        "main.cpp", '#include <cstdio>\nvoid go(); int main() { try { go(); } catch (int n) { printf("%d", n); } }'
    )
    box.run("c++ -fPIC -c thrower.cpp main.cpp")


def link(box: Sandbox, flags: str) -> str:
    """Makes `prog`, and returns the name of the file with the device code."""
    if "-shared" not in flags:
        box.hipcc(f"main.o first.o second.o thrower.o {flags} -o prog")
        return "prog"
    box.hipcc(f"first.o second.o thrower.o {flags} -o libk.so")
    box.run("c++ main.o -L. -lk -Wl,-rpath,$ORIGIN,--allow-shlib-undefined -o prog")
    return "libk.so"


def assert_runs(box: Sandbox, name: str) -> None:
    original = (box / name).read_bytes()
    for strip in ("true", "strip", str(box.toolchain.clang_folder / "llvm-strip")):
        assert box.run([strip, name]).stderr == ""
        assert box.launch("prog") == (["a", "b"], "14")
        (box / name).write_bytes(original)


def build_id_and_segments(box: Sandbox, name: str) -> tuple[list[str], int]:
    with open(box / name, "rb") as stream:
        file = ELFFile(stream)
        notes = [note for segment in file.iter_segments("PT_NOTE") for note in segment.iter_notes()]
        return [note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"], file.num_segments()


@on_toolchains(CLANG_19)
@pytest.mark.parametrize("flags", LINKS.values(), ids=LINKS)
def test_shrinks(box, prebuilt, flags):
    prebuilt(objects)
    name = link(box, flags)
    size, (build_id, _) = (box / name).stat().st_size, build_id_and_segments(box, name)
    box.hipcc(f"repair {name} --in-place --keep gfx90a")
    assert (box / name).stat().st_size < size - 4 * 70_000
    assert box.kernels(name) == {"gfx90a": ["a", "b"]}
    assert build_id_and_segments(box, name)[0] == build_id
    assert_runs(box, name)


@on_toolchains(CLANG_19)
@pytest.mark.parametrize("flags", LINKS.values(), ids=LINKS)
def test_grows(box, prebuilt, flags):
    prebuilt(objects)
    for name in ("first.o", "second.o"):
        box.hipcc(f"repair {name} --in-place --compress")
    name = link(box, flags)
    size = (box / name).stat().st_size
    box.hipcc(f"repair {name} --in-place --decompress")
    assert (box / name).stat().st_size > size + 6 * 70_000
    assert fat_binary.bundles(box / name).startswith(fat_binary.PLAIN_MAGIC)
    assert_runs(box, name)


@on_toolchains(CLANG_19)
def test_repairs_do_not_pile_up(box, prebuilt):
    prebuilt(objects)
    link(box, "")
    bundles, seen = fat_binary.entries(box / "prog"), []
    for _ in range(2):
        box.hipcc("repair prog --in-place --compress --rocm 6.3")
        box.hipcc("repair prog --in-place --decompress")
        seen.append(((box / "prog").stat().st_size, build_id_and_segments(box, "prog")))
    assert seen[0] == seen[1]
    assert fat_binary.entries(box / "prog") == bundles
    assert_runs(box, "prog")


def test_pointer_through_an_exported_symbol(box):
    """Clang 15 leaves `__hip_fatbin` visible, so a library's wrapper is relocated against it."""
    box.compile(f"-fPIC -fgpu-rdc {TARGETS}", kern="KERNEL(k) {} void go() { LAUNCH(k); }")
    box.debian_hipcc(f"-fgpu-rdc {TARGETS} -shared kern.o -o libk.so")
    box.write(
        "main.cpp", 'void go(); extern "C" int hipDeviceSynchronize(); int main() { go(); hipDeviceSynchronize(); }'
    )
    box.run("c++ main.cpp -L. -lk -lamdhip64 -Wl,-rpath,$ORIGIN -o prog")
    box.hipcc("repair libk.so --in-place --compress --rocm 6.2")
    box.hipcc("repair libk.so --in-place --decompress --keep gfx90a")
    assert box.launch("prog").kernels == ["k"]


@on_toolchains(CLANG_19)
def test_mode_and_links_are_kept(box, prebuilt):
    prebuilt(objects)
    link(box, "")
    (box / "prog").chmod(0o751)
    (box / "link").symlink_to("prog")
    box.hipcc("repair prog -o copy --keep gfx908")
    box.hipcc("repair link --in-place --keep gfx908")
    assert os.readlink(box / "link") == "prog"
    assert (box / "prog").read_bytes() == (box / "copy").read_bytes()
    assert {stat.S_IMODE((box / name).stat().st_mode) for name in ("prog", "copy")} == {0o751}


@on_toolchains(CLANG_19)
def test_a_sound_file_is_copied_as_it_is(box, prebuilt):
    prebuilt(objects)
    link(box, "")
    assert "nothing to change" in box.hipcc("repair prog -o copy").stdout
    assert (box / "copy").read_bytes() == (box / "prog").read_bytes()


@on_toolchains(CLANG_19)
def test_dry_run_shows_the_edits_and_writes_nothing(box, prebuilt):
    prebuilt(objects)
    link(box, "")
    files, before = box.files(), (box / "prog").read_bytes()
    for where in ("", "--in-place", "-o copy"):
        shown = box.hipcc(f"repair prog --dry-run --keep gfx90a {where}").stdout
        assert "drop gfx908" in shown and "drop gfx1030" in shown and "drop gfx90a" not in shown
    assert (box.files(), (box / "prog").read_bytes()) == (files, before)
    assert list(box.temporary_folder.iterdir()) == []


@on_toolchains(CLANG_19)
def test_a_full_disk_leaves_the_original(box, prebuilt):
    prebuilt(objects)
    link(box, "")
    before = (box / "prog").read_bytes()
    assert "prog: cannot write it" in box.hipcc_error("repair prog --in-place --keep gfx90a", **with_room_for(50_000))
    assert (box / "prog").read_bytes() == before


@on_toolchains(ROCM_7)
@pytest.mark.parametrize("flags", ["", "-fuse-ld=lld", "-shared -fuse-ld=bfd", "-shared -fuse-ld=lld"])
def test_result_survives_a_packagers_tools_in_any_order(box, prebuilt, flags):
    prebuilt(objects)
    name = link(box, f"{flags} -Wl,--build-id")
    box.run(f"objcopy --only-keep-debug {name} before.debug")
    box.hipcc(f"repair {name} --in-place --keep gfx90a")
    pruned = (box / name).read_bytes()
    steps = [f"patchelf --set-rpath $ORIGIN:/a/rather/long/path {name}", f"strip {name}"]
    for order in (steps, steps[::-1]):
        (box / name).write_bytes(pruned)
        box.run(f"objcopy --only-keep-debug {name} after.debug")
        assert (box / "after.debug").stat().st_size < (box / "before.debug").stat().st_size + 8192
        for step in order:
            box.run(step)
        assert box.launch("prog") == (["a", "b"], "14")
        box.hipcc(f"check {name} --gpu gfx90a")


@on_toolchains(CLANG_19)
@pytest.mark.parametrize("flags", ["", "-no-pie", "-shared -fuse-ld=lld"])
def test_to_kpack_archives_and_back(box, prebuilt, flags):
    prebuilt(objects)
    name = link(box, flags)
    entries, size = fat_binary.entries(box / name), (box / name).stat().st_size
    box.hipcc(f"repair {name} --in-place --kpack .kpack")
    assert (box / name).stat().st_size < size - 6 * 70_000
    box.hipcc(f"check {name} --gpu gfx90a --gpu gfx908 --gpu gfx1030")
    (archive,) = (box / ".kpack").glob("*_gfx908.kpack")
    archive.rename(box / "aside")
    assert "no code for gfx908" in box.hipcc(f"check {name} --gpu gfx908", check=False).stdout
    (box / "aside").rename(archive)
    box.hipcc(f"repair {name} --in-place --embed")
    assert sorted(each.image for each in fat_binary.entries(box / name)) == sorted(each.image for each in entries)
    assert_runs(box, name)
