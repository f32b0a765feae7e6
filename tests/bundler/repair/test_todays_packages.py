"""Packages with a library or a folder per GPU, compressed Tensile indexes, and conda's and Debian's manifests."""

import hashlib
import json
import zlib

import msgpack
import pytest

from hipcc_py import bundler
from tests.support.reports import run, two_units


@pytest.fixture(autouse=True)
def built(box, prebuilt):
    prebuilt(two_units)


def put(box, source, *names):
    for name in names:
        box.run(f"install -D {source} tree/{name}")


def left(box):
    return sorted(str(each.relative_to(box / "small")) for each in (box / "small").rglob("*") if not each.is_dir())


def test_libraries_that_are_named_for_their_gpu_are_a_set(box):
    for gpu in ("gfx90a", "gfx1030"):
        run(box, f"repair prog --keep {gpu} -o {gpu}.so")
        put(box, f"{gpu}.so", f"libconv_{gpu}.so", f"{gpu[:-1]}X/libk.so")
    assert bundler.check_path(box / "tree", ["gfx90a", "gfx1030"]).ok
    run(box, "repair tree --keep gfx1030 -o small")
    assert left(box) == ["gfx103X/libk.so", "libconv_gfx1030.so"]

    put(box, "gfx90a.so", "libalone_gfx90a.so", "libwrong_gfx1030.so")
    failing = {each.file for each in bundler.check_path(box / "tree", ["gfx1030"]).findings}
    assert failing == {str(box / "tree" / name) for name in ("libalone_gfx90a.so", "libwrong_gfx1030.so")}
    run(box, "repair tree --keep gfx1030 --in-place", 1)
    assert (box / "tree/libalone_gfx90a.so").exists()


def test_folders_of_steppings_are_a_set(box):
    put(box, "gfx90a.co", "gfx90a/k.co")
    put(box, "gfx1030.co", "gfx1030v0/k.co", "gfx1030-strict/k.co", "gfx10-3-generic/k.co")
    assert bundler.check_path(box / "tree", ["gfx90a"]).ok


def test_compressed_indexes_go_with_their_code(box):
    for gpu in ("gfx90a", "gfx1030"):
        part = f"TensileLibrary_SS_{gpu}"
        put(box, f"{gpu}.co", f"{part}.co")
        for name, index in ((part, {"solutions": []}), (f"TensileLibrary_lazy_{gpu}", {"library": {"value": part}})):
            (box / f"tree/{name}.dat.zlib").write_bytes(zlib.compress(msgpack.packb(index)))
    run(box, "repair tree --keep gfx1030 -o small")
    assert len(left(box)) == 3 and all("gfx1030" in name for name in left(box))


def test_manifests_describe_the_pruned_files(box):
    put(box, "prog", "lib/libk.so")
    put(box, "gfx90a.co", "lib/gfx90a.co")
    put(box, "gfx1030.co", "lib/gfx1030.co")
    (box / "tree/lib/alias.co").symlink_to("gfx90a.co")

    def manifests(top):
        files = {f"lib/{each.name}": each.read_bytes() for each in sorted((box / top / "lib").iterdir())}
        rows = [
            {"_path": name, "sha256": hashlib.sha256(data).hexdigest(), "size_in_bytes": len(data)}
            for name, data in files.items()
        ]
        return {
            "DEBIAN/md5sums": "\n".join(f"{hashlib.md5(data).hexdigest()}  {name}" for name, data in files.items()),
            "info/files": "\n".join(files),
            "info/has_prefix": "\n".join(f"/placeholder binary {name}" for name in files),
            "info/paths.json": json.dumps({"paths": rows, "paths_version": 1}, indent=2),
            "conda-meta/k-1-0.json": json.dumps({"files": list(files), "paths_data": {"paths": rows}}, indent=2),
        }

    for name, text in manifests("tree").items():
        box.write(f"tree/{name}", text)
    run(box, "repair tree --keep gfx1030 -o small")
    assert [name for name in left(box) if name.startswith("lib")] == ["lib/gfx1030.co", "lib/libk.so"]
    expected = manifests("small")
    assert {name: (box / "small" / name).read_text().rstrip() for name in expected} == expected
