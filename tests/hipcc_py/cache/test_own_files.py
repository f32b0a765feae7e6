"""The cache and the scratch folders share their places with the user's files."""

import os
import zlib

import pytest

from hipcc_py.cache.store import Store
from tests.support.sandbox import GFX90A, RDC, TINY

KEY = "0123456789" * 4
THEIRS = [
    "v1/ledger",
    "v1/models/weights.txt",
    "v1/models/1.2.0-0123456789-weights.bin",
    f"v1/links/{KEY}",
    f"v1/objects/{KEY}",
    f"v1/links/0.2.0-0123456789-{KEY}.saved",
    "v1/preambles/mine.pch",
    "v1/work/thesis/draft.tex",
    "v1/work/hipcc-py-notes/todo",
]


def contents(box):
    return {name: (box / name).read_bytes() for name in box.files() if (box / name).is_file()}


def test_trimming_and_clearing_remove_all_of_ours_and_nothing_else(box):
    box.write("k.hip", "KERNEL(k) {} int main() {}")
    for name in THEIRS:
        box.write(f"cache/{name}", "12345")
        os.utime(box / f"cache/{name}", (0, 0))
    before = contents(box)
    variables = {"HIPCC_PY_CACHE": str(box / "cache")}
    box.hipcc(f"{TINY} {RDC} k.hip -o /dev/null", variables | {"HIPCC_PY_CACHE_SIZE": "8K"})
    box.hipcc(f"{TINY} {RDC} k.hip -o /dev/null", variables)
    box.write(f"cache/v1/work/hipcc-py-{KEY[:8]}-{KEY[:12]}/0/left.o", "")
    os.utime(box / f"cache/v1/work/hipcc-py-{KEY[:8]}-{KEY[:12]}/0/left.o", (0, 0))
    box.hipcc("cache clear", variables)
    box.hipcc("cache zero", variables)
    assert contents(box) == before | {"cache/v1/hipcc-py.ledger": b"0\n", "cache/v1/hipcc-py.statistics": b""}


@pytest.mark.parametrize("exists", [True, False])
def test_links_in_the_cache_are_neither_followed_nor_removed(box, exists):
    store = Store(str(box / "cache"), 1 << 20)
    if exists:
        box.write("precious", "text")
    before = contents(box)
    links = [store.path("links", KEY), store.path("locks", KEY), store.folder_of("hipcc-py.ledger")]
    for link in links:
        os.makedirs(os.path.dirname(link), exist_ok=True)
        os.symlink(box / "precious", link)
    with store.claim(KEY):
        assert store.get("links", KEY) is None and not store.put("links", KEY, b"code")
    assert store.put("objects", KEY, b"code")
    store.remove("links", KEY)
    store.trim(0)
    assert all(map(os.path.islink, links))
    assert {name: data for name, data in contents(box).items() if not (box / name).is_symlink()} == before


def test_folder_that_only_starts_like_a_scratch_folder_stays(box):
    folder = box.temporary_folder / f"hipcc-py-{zlib.crc32(os.uname().nodename.encode()):08x}-saved"
    folder.mkdir()
    box.compile(GFX90A, k="")
    assert folder.exists()
