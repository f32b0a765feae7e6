"""A compiler is known by its contents, which are read as seldom as can be."""

import time
from concurrent.futures import ThreadPoolExecutor

from hipcc_py.cache import digests
from hipcc_py.cache.store import Store


def test_calls_that_start_together_read_a_compiler_once_and_see_a_new_one(tmp_path, monkeypatch):
    (clang := tmp_path / "clang").write_text("one")
    reads, read = [], digests._digest_in_pieces

    def read_slowly(path):
        reads.append(path)
        time.sleep(0.5)
        return read(path)

    def identity(delay=0.0):
        time.sleep(0.05 + delay)  # a file that has just changed is not remembered
        return digests.Digests(Store(str(tmp_path / "cache"), 1 << 20)).of_tool(str(clang))

    monkeypatch.setattr(digests, "_digest_in_pieces", read_slowly)
    with ThreadPoolExecutor() as calls:
        (first,) = set(calls.map(identity, (0, 0.2, 0.2)))
    assert reads == [str(clang)]
    clang.write_text("two")
    assert identity() != first
