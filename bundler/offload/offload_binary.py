"""Reads and writes LLVM's OffloadBinary, in which the new offload driver embeds device code.

    header, entries, string records, strings, images

An entry has one image and a table of strings, of which `triple` and `arch` name the target. An object's
`.llvm.offloading` section holds binaries end to end.

| version | clang    | entries | string record              | compression                         |
|---------|----------|---------|----------------------------|-------------------------------------|
| 1       | up to 22 | one     | key, value                 |                                     |
| 2       | 23       | any     | key, value, value's length |                                     |
| 3       | 24       | any     | as in 2                    | all after the header, zstd or zlib  |
"""

from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from hipcc_py.bundler.base.binary import Chunks, align_up, c_string, cut, encode, skip_zeros, starts_with, unpack
from hipcc_py.bundler.base.errors import FormatError, NewerFormat
from hipcc_py.bundler.base.limits import Allowance, Tally

from . import compression
from .bundle import MAX_ENTRIES, Entry

MAGIC = b"\x10\xff\x10\xad"
SECTION = ".llvm.offloading"
HIP_KINDS = (3, 4)  # LLVM 19 and LLVM 22, under the same format version

_START = Struct("<4sIQ")  # magic, version, size
_HEADERS = {1: Struct("<4sIQQQ"), 2: Struct("<4sIQQQ"), 3: Struct("<4sIQQQQ")}
_STRING_RECORDS = {1: Struct("<QQ"), 2: Struct("<QQQ"), 3: Struct("<QQQ")}
_ENTRY = Struct("<HHIQQQQ")
_METADATA_ONLY = 1  # an entry's flag
_OTHER_KINDS = {1: "openmp", 2: "cuda", 8: "sycl"}
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_ALIGNMENT = 8
_MAX_STRINGS = 256
_MAX_STRING_SIZE = 1 << 16


class OffloadImage(NamedTuple):
    version: int
    image_kind: int
    offload_kind: int
    flags: int
    strings: dict[str, str]
    payload: memoryview

    @property
    def is_hip(self) -> bool:
        return self.offload_kind in HIP_KINDS

    @property
    def entry(self) -> Entry:
        """As a bundle would hold it."""
        kind = "hip" if self.is_hip else _OTHER_KINDS.get(self.offload_kind, "unknown")
        return Entry(f"{kind}-{self.strings.get('triple', '')}--{self.strings.get('arch', '')}", self.payload)


def stated_size(data: memoryview, offset: int) -> int:
    size: int = unpack(_START, data, offset, "an offload binary's header")[2]
    return max(size, _HEADERS[1].size)


def read_offload_binaries(data: memoryview) -> Iterator[OffloadImage]:
    offset, allowance = skip_zeros(data, 0), Allowance()
    while offset < len(data):
        if not starts_with(data, MAGIC, offset):
            raise FormatError(f"expected an offload binary at offset {offset}")
        _, version, size = unpack(_START, data, offset, "an offload binary's header")
        if version not in _HEADERS:
            raise NewerFormat.of("the offload binary", version, max(_HEADERS))
        yield from _read_images(cut(data, offset, size, "an offload binary"), version, allowance)
        offset = skip_zeros(data, offset + size)


def write_offload_binary(image: OffloadImage) -> Chunks:
    """An uncompressed binary of this one image, in the version that it came in."""
    header, record = _HEADERS[image.version], _STRING_RECORDS[image.version]
    table = header.size + _ENTRY.size
    text_start = table + len(image.strings) * record.size
    records, text = b"", b""
    for pair in image.strings.items():
        key, value = map(encode, pair)
        places = (text_start + len(text), text_start + len(text) + len(key) + 1)
        records += record.pack(*places) if image.version == 1 else record.pack(*places, len(value))
        text += b"%b\0%b\0" % (key, value)
    start = align_up(text_start + len(text), _ALIGNMENT)
    size = align_up(start + len(image.payload), _ALIGNMENT)
    rest = {1: [_ENTRY.size], 2: [1], 3: [1, 0]}[image.version]
    front = header.pack(MAGIC, image.version, size, header.size, *rest)
    front += _ENTRY.pack(*image[1:4], table, len(image.strings), start, len(image.payload)) + records + text
    return [front.ljust(start, b"\0"), image.payload, bytes(size - start - len(image.payload))]


def _read_images(binary: memoryview, version: int, allowance: Allowance) -> Iterator[OffloadImage]:
    _, _, _, first, count, *plain_size = unpack(_HEADERS[version], binary, 0, "an offload binary's header")
    count = 1 if version == 1 else count  # version 1 has the entry's size there
    if count > MAX_ENTRIES:
        raise FormatError(f"an offload binary claims {count} entries; the limit is {MAX_ENTRIES}")
    if any(plain_size):
        binary = _decompressed(binary, _HEADERS[version].size, plain_size[0], allowance)
    tally = Tally("an offload binary's strings and images", len(binary))
    for fields in _ENTRY.iter_unpack(cut(binary, first, count * _ENTRY.size, "an offload binary's entries")):
        image_kind, offload_kind, flags, table, string_count, offset, size = fields
        if version == 1 or not flags & _METADATA_ONLY:
            tally.add(size)
            strings = _read_strings(binary, _STRING_RECORDS[version], table, string_count, tally)
            payload = cut(binary, offset, size, "an offload binary's image")
            yield OffloadImage(version, image_kind, offload_kind, flags, strings, payload)


def _decompressed(binary: memoryview, header_size: int, plain_size: int, allowance: Allowance) -> memoryview:
    stream, what = binary[header_size:], "the compressed offload binary"
    allowance.admit(plain_size, len(stream), what)
    method = "zstd" if starts_with(stream, _ZSTD_MAGIC) else "zlib"  # no field says which
    head = bytes(binary[:header_size])  # offsets count from the magic
    contents, used = compression.inflate(stream, method, plain_size - header_size, allowance, what, head)
    allowance.earn(used)
    return contents


def _read_strings(binary: memoryview, record: Struct, table: int, count: int, tally: Tally) -> dict[str, str]:
    if count > _MAX_STRINGS:
        raise FormatError(f"an offload binary claims {count} strings; the limit is {_MAX_STRINGS}")

    def string(start: int) -> str:
        text = c_string(bytes(binary[start : start + _MAX_STRING_SIZE]), 0, "an offload binary's string")
        tally.add(len(text) + record.size)
        return text

    records = record.iter_unpack(cut(binary, table, count * record.size, "an offload binary's strings"))
    return {string(key): string(value) for key, value, *_ in records}
