"""Reads and writes compressed bundles ("CCOB"): a small header, then one whole bundle as a zlib or zstd stream.

Version 1 states no total size, version 2 has 32-bit sizes, version 3 has 64-bit ones.
Version 2 is the only one that every runtime that knows compression can read.
"""

import zlib
from collections.abc import Iterator
from struct import Struct
from typing import NamedTuple

from hipcc_py.bundler.base.binary import Chunks, cut, hash_of, pieces_of, size_of, starts_with, unpack
from hipcc_py.bundler.base.errors import FormatError, NewerFormat
from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.base.spool import Spool

MAGIC = b"CCOB"
METHODS = ("zlib", "zstd")

_START = Struct("<4sHH")
_SIZES = {1: Struct("<I8s"), 2: Struct("<II8s"), 3: Struct("<QQ8s")}
_ZLIB_STEP = 1024  # unpacks to a megabyte at most
_ZSTD_MAX_HEADER_SIZE, _ZSTD_RUN_BLOCK = 18, 1


class Format(NamedTuple):
    version: int = 2
    method: str = "zstd"


class Unpacked(NamedTuple):
    contents: memoryview
    form: Format
    stored_size: int
    is_intact: bool  # by its hash, which no runtime checks. One of zeros counts as none.


def is_compressed(data: memoryview) -> bool:
    return starts_with(data, MAGIC)


def decompress(data: memoryview, allowance: Allowance | None = None) -> Unpacked:
    """Unpack the compressed bundle that `data` starts with."""
    _, version, method = unpack(_START, data, 0, "the compressed bundle's header")
    if version > max(_SIZES):
        raise NewerFormat.of("the compressed bundle", version, max(_SIZES))
    if version not in _SIZES or method >= len(METHODS):
        raise FormatError(f"the compressed bundle has version {version} and method {method}, which is not known")
    *total, size, stated_hash = unpack(_SIZES[version], data, _START.size, "the compressed bundle's header")
    start = _START.size + _SIZES[version].size
    stream = cut(data, start, total[0] - start, "the compressed bundle") if total else data[start:]
    allowance = allowance or Allowance()
    allowance.admit(size, len(stream) if total else 0, "the compressed bundle")
    contents, used = inflate(stream, METHODS[method], size, allowance, "the compressed bundle")
    if total and used != len(stream):
        raise FormatError(f"the compressed bundle states {total[0]} bytes, but its stream ends at {start + used}")
    allowance.earn(used)
    is_intact = not any(stated_hash) or stated_hash == _hash([contents])
    return Unpacked(contents, Format(version, METHODS[method]), start + used, is_intact)


def inflate(
    stream: memoryview, method: str, size: int, allowance: Allowance, what: str, head: bytes = b""
) -> tuple[memoryview, int]:
    """Unpack a stream after `head`, and say how much of it was used. One that lies about its size is stopped."""
    import zstandard

    inflater = zlib.decompressobj() if method == "zlib" else zstandard.ZstdDecompressor().decompressobj()
    contents, used, made = Spool(size), 0, 0
    contents.write(head)
    try:
        header_size = 0 if method == "zlib" else zstandard.frame_header_size(bytes(stream[:_ZSTD_MAX_HEADER_SIZE]))
        pieces = _zstd_blocks(stream, header_size) if header_size else _zlib_pieces(stream)
        for piece in pieces:
            made += contents.write(inflater.decompress(piece))
            used += len(piece)
            if inflater.eof or made > size:
                break
    except MemoryError:
        raise FormatError(f"{what} unpacks to {size} bytes, for which there is no memory") from None
    except (zlib.error, zstandard.ZstdError) as error:
        raise FormatError(f"{what}'s {method} stream is damaged ({error})") from None
    finally:
        allowance.spend(made)
    if not inflater.eof or made != size:
        raise FormatError(f"{what}'s {method} stream does not hold the {size} bytes that it states")
    return contents.view(), used - len(inflater.unused_data)


def _zlib_pieces(stream: memoryview) -> Iterator[memoryview]:
    return (stream[start : start + _ZLIB_STEP] for start in range(0, len(stream), _ZLIB_STEP))


def _zstd_blocks(stream: memoryview, header_size: int) -> Iterator[memoryview]:
    """A block unpacks to 128 KiB at most. Its three-byte header holds a flag, two bits of type, and its size."""
    start, end = 0, header_size
    while start < len(stream):
        header = int.from_bytes(stream[end : end + 3], "little")
        end += 3 + (1 if header >> 1 & 3 == _ZSTD_RUN_BLOCK else header >> 3)
        yield stream[start:end]
        start = end


def compress(bundle: Chunks, form: Format | None = None, level: int | None = None) -> Chunks:
    """Compress a plain bundle: by default as version 2, or as 3 if it is too large for that."""
    size = size_of(bundle)
    form = form or Format(2 if size < 0xF000_0000 else 3)
    stream = deflate(bundle, form.method, level)
    layout = _SIZES[form.version]
    total = [_START.size + layout.size + size_of(stream)] if form.version > 1 else []
    if form.version < 3 and max([size, *total]) >= 1 << 32:
        raise FormatError(f"a bundle of {size} bytes is too large for compression format {form.version}")
    start = _START.pack(MAGIC, form.version, METHODS.index(form.method))
    return [start + layout.pack(*total, size, _hash(bundle)), *stream]


def _hash(bundle: Chunks) -> bytes:
    """The first half of its MD5, on which newer COMGRs key a cache."""
    return hash_of(bundle, "md5")[:8]


def deflate(bundle: Chunks, method: str, level: int | None) -> Chunks:
    if method == "zlib":
        return [zlib.compress(b"".join(bundle), 6 if level is None else level)]
    import zstandard

    # Targets repeat each other from far apart, which only a long window sees.
    size = size_of(bundle)
    parameters = zstandard.ZstdCompressionParameters.from_level(
        3 if level is None else level, source_size=size, enable_ldm=True, window_log=min(27, max(10, size.bit_length()))
    )
    deflater = zstandard.ZstdCompressor(compression_params=parameters).compressobj(size)
    return [*map(deflater.compress, pieces_of(bundle)), deflater.flush()]
