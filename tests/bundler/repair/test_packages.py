"""`repair` on whole folders and wheels, and what else a packager asks of it."""

import base64
import hashlib
import os
import zipfile

import msgpack
import pytest

from tests.support import fat_binary
from tests.support.reports import TWO_TARGETS, plain_clang, run, run_json, two_units
from tests.support.sandbox import Sandbox

INDEXES = {
    "TensileLibrary_S_gfx90a.dat": {"solutions": []},
    "TensileLibrary_S_gfx1030.dat": {"solutions": []},
    "TensileLibrary_fallback.dat": {"solutions": []},
    "TensileLibrary_lazy_gfx90a.dat": {"library": ["TensileLibrary_S_gfx90a", "TensileLibrary_fallback"]},
    "TensileLibrary_lazy_gfx1030.dat": {"library": ["TensileLibrary_S_gfx1030", "TensileLibrary_fallback"]},
    "weights_gfx1030.dat": {"other": 1},
}
GONE = {"TensileLibrary_S_gfx1030.dat", "TensileLibrary_lazy_gfx1030.dat", "TensileLibrary_S_gfx1030.co", "link.co"}


def tree(box: Sandbox) -> None:
    two_units(box)
    (box / "tree/empty").mkdir(parents=True)
    box.run("cp prog tree")
    box.run("ar rcs tree/libk.a first.o second.o")
    for target in ("gfx90a", "gfx1030"):
        box.run(f"cp {target}.co tree/TensileLibrary_S_{target}.co")
    for name, contents in INDEXES.items():
        (box / f"tree/{name}").write_bytes(msgpack.packb(contents))


def listing(folder):
    return {each.name: (each.lstat().st_mode, each.is_symlink() and os.readlink(each)) for each in folder.iterdir()}


@pytest.mark.parametrize("where", ["-o small", "--in-place"])
def test_folder(box, prebuilt, where):
    prebuilt(tree)
    (box / "tree/prog").chmod(0o550)
    (box / "tree/alias").symlink_to("prog")
    (box / "tree/link.co").symlink_to("TensileLibrary_S_gfx1030.co")
    os.link(box / "tree/prog", box / "tree/twin")
    before, result = listing(box / "tree"), "tree" if where == "--in-place" else "small"
    assert "saves" in run(box, f"repair tree --keep gfx90a {where}").stdout
    assert listing(box / result) == {name: each for name, each in before.items() if name not in GONE}
    assert (box / f"{result}/twin").samefile(box / f"{result}/prog")
    assert box.kernels(f"{result}/prog") == {"gfx90a": ["first", "second"]}
    assert box.launch(f"{result}/alias").kernels == ["first"]
    assert "gfx1030" not in run(box, f"inspect {result}/libk.a").stdout
    assert not any(".tmp" in name for name in box.files())


@pytest.mark.parametrize("arguments", ["--keep gfx942 -o small", "--keep gfx90a -o tree/inner", "--keep gfx90a -o ."])
def test_refused_folder_leaves_nothing(box, prebuilt, arguments):
    prebuilt(tree)
    assert "error" in box.hipcc_error(f"repair tree {arguments}")


def test_damaged_file_is_copied_and_reported(box, prebuilt):
    prebuilt(tree)
    (box / "tree/cut.so").write_bytes(cut := (box / "prog").read_bytes()[:9000])
    assert "cut.so" in run(box, "repair tree --keep gfx90a -o small", 1).stderr
    assert (box / "small/cut.so").read_bytes() == cut


def test_wheel_has_a_right_record_and_no_name_becomes_a_path(box, prebuilt):
    prebuilt(tree)
    members = {"p/prog": "prog", "p/a.co": "gfx90a.co", "p/b.co": "gfx1030.co", "../../escape": "prog"}

    def row(name, data):
        return (
            f"{name},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().strip('=')},{len(data)}"
        )

    with zipfile.ZipFile(box / "p.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        for name, source in members.items():
            wheel.writestr(name, (box / source).read_bytes())
        wheel.writestr("p-1.dist-info/RECORD", "\r\n".join(row(name, wheel.read(name)) for name in members))
    before = box.files()
    run(box, "repair p.whl --keep gfx90a -o small.whl")
    assert box.files() == before | {"small.whl"} and not list(box.folder.parent.parent.glob("escape"))
    with zipfile.ZipFile(box / "small.whl") as wheel:
        *names, record = wheel.namelist()
        assert names == ["p/prog", "p/a.co", "../../escape"]
        assert wheel.read(record).decode().splitlines() == [row(name, wheel.read(name)) for name in names]
        (box / "pruned").write_bytes(wheel.read("p/prog"))
    assert list(box.kernels("pruned")) == ["gfx90a"]


def test_one_gpu_of_a_family_is_enough(box, prebuilt):
    prebuilt(tree)
    run(box, "repair prog --keep gfx103X -o small")
    assert list(box.kernels("small")) == ["gfx1030"]
    assert "gfx110X" in box.hipcc_error("repair prog --keep gfx103X,gfx110X -o other")


def test_pruning_reports_an_older_fault(box):
    box.write(
        "k.hip", "KERNEL(k) {}\n#ifndef __HIP_DEVICE_COMPILE__\nKERNEL(gone) {}\n#endif\nint main() { LAUNCH(k); }"
    )
    plain_clang(box, f"{TWO_TARGETS} k.hip -o prog")
    assert "gone" in run(box, "repair prog --keep gfx90a -o small", 1).stderr
    assert box.kernels("small") == {"gfx90a": ["k"]}


def test_strip_debug(box):
    box.compile(f"{TWO_TARGETS} -g", k="__device__ int n = 7; KERNEL(k) { *out = n; } int main() { LAUNCH(k); }")
    box.hipcc("k.o -o prog")
    run(box, "repair prog --strip-debug -o small")
    for old, new in zip(fat_binary.entries(box / "prog"), fat_binary.entries(box / "small"), strict=True):
        assert old.instructions() == new.instructions() and len(new.image) < len(old.image)
    run(box, "diff prog small")
    for name in ("prog", "small"):
        sizes = run_json(box, f"inspect {name} --sizes")["files"][0]["sizes"]
        assert [each["debug"] > 0 for each in sizes] == [name == "prog"] * 2
        parts = sum(size for each in sizes for size in each.values() if isinstance(size, int))
        assert parts == sum(len(each.image) for each in fat_binary.entries(box / name))
    assert box.kernels("small") == box.kernels("prog") and box.launch("small").kernels == ["k"]
