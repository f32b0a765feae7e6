"""Reads and writes kpack archives, in which newer ROCm builds keep a library's device code, one file per GPU.

The wrapper then has its own magic number, and points to a MessagePack map in place of a bundle. An archive is

    "KPAK", u32 version, u64 offset of the index; from byte 64 the code objects; the index, a MessagePack map
"""

from collections.abc import Iterator
from struct import Struct
from typing import Any, NamedTuple

import msgpack

from hipcc_py.bundler.base.binary import Chunks, cut, size_of, unpack
from hipcc_py.bundler.base.errors import FormatError, NewerFormat
from hipcc_py.bundler.base.limits import Allowance, Tally

from . import compression

MAGIC, SECTION, PLACEHOLDER = b"KPAK", ".rocm_kpack_ref", "@GFXARCH@"
_MAX_SIZE, _MAX_INDEX_SIZE = 1 << 16, 64 << 20
_HEADER, _LENGTH = Struct("<4sIQ48x"), Struct("<I")
_ZSTD = "zstd-per-kernel"


class KpackReference(NamedTuple):
    name: str  # of the library's code within the kpack file
    search_paths: tuple[str, ...]  # relative to the library; `@GFXARCH@` stands for the GPU's processor


def read_reference(data: memoryview) -> KpackReference:
    """The reference that `data` starts with."""
    unpacker = msgpack.Unpacker(unicode_errors="surrogateescape", max_buffer_size=_MAX_SIZE)
    unpacker.feed(data[:_MAX_SIZE])
    try:
        fields = unpacker.unpack()
        return KpackReference(str(fields["kernel_name"]), tuple(map(str, fields["kpack_search_paths"])))
    except (msgpack.UnpackException, ValueError, TypeError, KeyError, RecursionError):
        raise FormatError("the reference to a kpack file is damaged") from None


def write_reference(reference: KpackReference) -> bytes:
    fields = {"kernel_name": reference.name, "kpack_search_paths": list(reference.search_paths)}
    return bytes(msgpack.packb(fields, unicode_errors="surrogateescape"))


class Archive:
    """A lazy view of one. A key is `NAME#INDEX`: a library's name, and the number of one of its bundles."""

    def __init__(self, data: memoryview) -> None:
        magic, version, start = unpack(_HEADER, data, 0, "the kpack archive's header")
        if magic != MAGIC:
            raise FormatError("it is no kpack archive")
        if version != 1:
            raise NewerFormat.of("the kpack archive", version, 1)
        if not 0 < len(data) - start <= _MAX_INDEX_SIZE:
            raise FormatError(f"the kpack archive's index is cut off, or passes the limit of {_MAX_INDEX_SIZE} bytes")
        self._allowance = Allowance.for_package(len(data))
        self._tally = Tally("the kpack archive's code objects", len(data))
        try:
            index = msgpack.unpackb(data[start:], unicode_errors="surrogateescape", strict_map_key=False)
            self._is_compressed = {"none": False, _ZSTD: True}[index["compression_scheme"]]
            blobs = list(_blobs(data, index, self._is_compressed))
            listed = set(index["gfx_arches"])  # the runtime looks for no other
            self.contents: dict[str, dict[str, tuple[memoryview, int]]] = {
                str(key): {
                    str(target): (blobs[row["ordinal"]], int(row["original_size"]))
                    for target, row in rows.items()
                    if target in listed
                }
                for key, rows in index["toc"].items()
            }
        except (ValueError, TypeError, LookupError, AttributeError, MemoryError, OverflowError):
            raise FormatError("the kpack archive's index is damaged") from None

    def code_object(self, key: str, target: str) -> memoryview:
        stored, size = self.contents[key][target]
        self._tally.add(len(stored))
        if not self._is_compressed:
            return stored
        self._allowance.admit(size, 0, what := "a code object of the kpack archive")
        return compression.inflate(stored, "zstd", size, self._allowance, what)[0]


def _blobs(data: memoryview, index: dict[str, Any], is_compressed: bool) -> Iterator[memoryview]:
    what = "a code object of the kpack archive"
    if not is_compressed:
        yield from (cut(data, each["offset"], each["size"], what) for each in index["blobs"])
        return
    region, offset = cut(data, index["zstd_offset"], index["zstd_size"], what), _LENGTH.size
    for _ in range(min(1 << 20, unpack(_LENGTH, region, 0, what)[0])):
        (size,) = unpack(_LENGTH, region, offset, what)
        yield cut(region, offset + _LENGTH.size, size, what)
        offset += _LENGTH.size + size


class ArchiveWriter:
    """Gathers one target's code objects, compressed."""

    def __init__(self, group: str, target: str) -> None:
        self._group, self._target = group, target
        self._frames: list[bytes] = []
        self._toc: dict[str, object] = {}

    def add(self, key: str, code: memoryview) -> None:
        frame = b"".join(compression.deflate([code], "zstd", None))
        self._toc[key] = {self._target: {"type": "hsaco", "ordinal": len(self._frames), "original_size": len(code)}}
        self._frames.append(_LENGTH.pack(len(frame)) + frame)

    def chunks(self) -> Chunks:
        region = [_LENGTH.pack(len(self._frames)), *self._frames]
        index = {
            "format_version": 1,
            "group_name": self._group,
            "gfx_arch_family": self._target,
            "gfx_arches": [self._target],
            "toc": self._toc,
            "compression_scheme": _ZSTD,
            "zstd_offset": _HEADER.size,
            "zstd_size": size_of(region),
        }
        packed = msgpack.packb(index, unicode_errors="surrogateescape")
        return [_HEADER.pack(MAGIC, 1, _HEADER.size + size_of(region)), *region, packed]
