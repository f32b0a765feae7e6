"""Lays small changes over the bytes of a large file, without copying them."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping

Patches = Mapping[int, bytes]  # by offset in the original file


class Patched:
    """A file's bytes with changes laid over them. Of two changes that overlap, the earlier wins."""

    def __init__(self, data: memoryview, patches: Patches) -> None:
        self._data, self._patches, self._offsets = data, patches, sorted(patches)

    def between(self, start: int, end: int) -> Iterator[bytes | memoryview]:
        for offset in self._offsets[bisect_left(self._offsets, start) : bisect_left(self._offsets, end)]:
            if offset >= start:
                patch = self._patches[offset][: end - offset]
                yield from (self._data[start:offset], patch)
                start = offset + len(patch)
        yield self._data[start:end]
