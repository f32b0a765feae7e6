"""Reads and writes clang's offload bundle: one payload per target behind a table of entries.

    magic, u64 count, count x (u64 offset, u64 size, u64 ID length, ID), payloads

There is no total size and no checksum. The runtime picks the first entry whose ID fits the GPU.
"""

from collections.abc import Iterator, Sequence
from struct import Struct
from typing import NamedTuple

from hipcc_py.bundler.base.binary import Chunks, align_up, cut, decode, encode, skip_zeros, starts_with, unpack
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.limits import MAX_NAME_SIZE, Allowance, Tally
from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE, TargetId, target_in

from . import compression

MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
DEVICE_KINDS = ("hip", "hipv4", "hcc")  # of the entries that are HIP's
FAT_BINARY_ALIGNMENT = 4096
VISIBLE_TABLE_SIZE = 4096  # the runtime shows COMGR only this much, so later entries are never found
MAX_ENTRIES = 4096

_COUNT = Struct("<Q")
_ENTRY = Struct("<QQQ")


class Entry(NamedTuple):
    """A payload and its ID, `<kind>-<arch>-<vendor>-<os>-<environment>-<target ID>`."""

    id: str
    payload: memoryview

    @property
    def kind(self) -> str:
        """Such as "host", "hip" or "hipv4"."""
        return self.id.partition("-")[0]

    @property
    def target(self) -> TargetId | None:
        """The AMD GPU target, or `amdgcnspirv`. None for a host entry, another architecture, or a malformed ID."""
        if "-spirv64-" in self.id or self.id.endswith(SPIRV.processor):
            return SPIRV
        return target_in(self.id)


HOST_ENTRY = Entry("host-x86_64-unknown-linux-gnu-", memoryview(b""))  # the runtime only skips it


class Bundle(NamedTuple):
    entries: list[Entry]
    size: int  # as stored, so after compression
    table_size: int
    compressed: compression.Format | None = None
    unpacked: compression.Unpacked | None = None


def entry_id(target: TargetId, code_object_version: int) -> str:
    """The ID under which every runtime finds a code object."""
    return f"{'hipv4' if code_object_version >= 4 else 'hip'}-{GPU_TRIPLE}--{target}"


def is_bundle(data: memoryview) -> bool:
    return starts_with(data, MAGIC) or compression.is_compressed(data)


def read_bundle(data: memoryview, allowance: Allowance | None = None) -> Bundle:
    """Read the bundle, plain or compressed, that `data` starts with."""
    if not compression.is_compressed(data):
        return _read_plain(data)
    unpacked = compression.decompress(data, allowance)
    return _read_plain(unpacked.contents)._replace(
        size=unpacked.stored_size, compressed=unpacked.form, unpacked=unpacked
    )


def read_bundles(data: memoryview) -> Iterator[tuple[int, Bundle]]:
    """Each bundle of a `.hip_fatbin` section, with its offset. Only zeros may lie between them."""
    offset, allowance = skip_zeros(data, 0), Allowance()
    while offset < len(data):
        bundle = read_bundle(data[offset:], allowance)
        yield offset, bundle
        offset = skip_zeros(data, offset + bundle.size)


def _read_plain(data: memoryview) -> Bundle:
    if not starts_with(data, MAGIC):
        raise FormatError("expected an offload bundle, but its magic number is missing")
    (count,) = unpack(_COUNT, data, len(MAGIC), "the bundle's header")
    if count > MAX_ENTRIES:
        raise FormatError(f"the bundle claims {count} entries; the limit is {MAX_ENTRIES}")
    entries, position, end = [], len(MAGIC) + _COUNT.size, 0
    for _ in range(count):
        offset, size, id_size = unpack(_ENTRY, data, position, "the bundle's table")
        if id_size > MAX_NAME_SIZE:
            raise FormatError(f"a bundle entry's ID claims {id_size} bytes; the limit is {MAX_NAME_SIZE}")
        name = decode(cut(data, position + _ENTRY.size, id_size, "a bundle entry's ID"))
        position += _ENTRY.size + id_size
        entries.append(Entry(name, cut(data, offset, size, f"bundle entry {name[:200]!r}") if size else data[:0]))
        end = max(end, offset + size if size else 0)
    Tally("the bundle's entries", end).add(sum(len(entry.payload) for entry in entries))
    return Bundle(entries, max(position, end), position)


def unpack_bundle(data: bytes | memoryview) -> list[Entry]:
    """The entries of the binary bundle, plain or compressed, that `data` starts with."""
    return read_bundle(memoryview(data)).entries


def pack_bundle(entries: Sequence[Entry], *, compress: bool = False) -> bytes:
    """A binary bundle, laid out as the runtime expects. Compression is in the format that most runtimes read."""
    chunks = write_bundle(entries)
    return b"".join(compression.compress(chunks) if compress else chunks)


def table_size(entries: Sequence[Entry]) -> int:
    return len(MAGIC) + _COUNT.size + sum(_ENTRY.size + len(encode(entry.id)) for entry in entries)


def write_bundle(entries: Sequence[Entry], alignment: int = FAT_BINARY_ALIGNMENT) -> Chunks:
    """Lay payloads out in table order: one runtime takes the last entry's end for the bundle's size."""
    table = bytearray(MAGIC + _COUNT.pack(len(entries)))
    end = table_size(entries)
    payloads: list[bytes | memoryview] = []
    for entry in entries:
        start, name = align_up(end, alignment), encode(entry.id)
        table += _ENTRY.pack(start, len(entry.payload), len(name)) + name
        payloads += [bytes(start - end), entry.payload]
        end = start + len(entry.payload)
    return [bytes(table), *payloads]
