"""Handles bytes as every reader and writer does: mapped, checked against their bounds, and seldom copied."""

import mmap
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from struct import Struct
from typing import Any

from .errors import Error, FormatError, printable
from .limits import Tally

Chunks = Sequence[bytes | memoryview]  # a file's contents in pieces, so that large payloads are never copied

_STEP = 16 << 20
_LONG_RUN = 4 << 20
_SHORT_STRING = 256  # takes no more than the record that names it, so it need not be counted
_WORDS_ONLY = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else 32 for byte in range(256))


def map_file(path: str) -> memoryview:
    """A read-only view of a whole file, which stays mapped while any slice of it lives."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # opening a FIFO must not hang
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise Error(f"{printable(path)}: not a regular file")
            return memoryview(mmap.mmap(descriptor, 0, prot=mmap.PROT_READ) if status.st_size else b"")
        finally:
            os.close(descriptor)
    except OSError as error:
        raise Error(f"{printable(path)}: cannot read it: {error.strerror}") from None


def release_pages(data: memoryview) -> None:
    """Stop counting what we have read of a mapped file as resident. Views of it stay valid."""
    if isinstance(data.obj, mmap.mmap) and data.readonly:
        data.obj.madvise(mmap.MADV_DONTNEED)


def pieces_of(chunks: Chunks) -> Iterator[memoryview]:
    """The same bytes in steps, so that little of any mapped file is resident at a time."""
    for each in chunks:
        chunk = memoryview(each)
        for start in range(0, len(chunk), _STEP):
            yield chunk[start : start + _STEP]
            if len(chunk) > _STEP >> 8:  # a few pages are not worth the call
                release_pages(chunk)


def hash_of(chunks: Chunks, algorithm: str) -> bytes:
    import hashlib  # it loads OpenSSL, which a compile does without

    digest = hashlib.new(algorithm, usedforsecurity=False)
    for piece in pieces_of(chunks):
        digest.update(piece)
    return digest.digest()


def cut(data: memoryview, offset: int, size: int, what: str) -> memoryview:
    """`size` bytes at `offset`. Unlike a slice, this refuses to come up short."""
    if offset < 0 or size < 0 or offset + size > len(data):
        raise FormatError(f"{what} ({size} bytes at offset {offset}) is cut off: the data ends at {len(data)}")
    return data[offset : offset + size]


def unpack(layout: Struct, data: memoryview, offset: int, what: str) -> tuple[Any, ...]:
    return layout.unpack(cut(data, offset, layout.size, what))


def leb128(stream: Iterator[int], signed: bool = False) -> int:
    """The next number of a stream of bytes: seven bits in each, and an eighth for "more"."""
    value = shift = 0
    for byte in stream:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            return value - (1 << shift) if signed and byte & 0x40 else value
        if shift > 64:
            break
    raise FormatError("a number is cut off, or longer than 64 bits")


def starts_with(data: memoryview, magic: bytes, offset: int = 0) -> bool:
    return data[offset : offset + len(magic)] == magic


def decode(name: bytes | memoryview) -> str:
    """A name as text. Any bytes survive the round trip through `encode`."""
    return str(name, "utf-8", "surrogateescape")


def encode(name: str) -> bytes:
    return name.encode("utf-8", "surrogateescape")


def c_string(table: bytes, offset: int, what: str) -> str:
    end = table.find(b"\0", offset) if 0 <= offset < len(table) else -1
    if end < 0:
        raise FormatError(f"{what} at offset {offset} lies outside its string table")
    return decode(table[offset:end])


def c_strings(table: bytes, offsets: Iterable[int], what: str, tally: Tally) -> list[str]:
    strings = []
    for offset in offsets:
        strings.append(text := c_string(table, offset, what))
        if len(text) > _SHORT_STRING:
            tally.add(len(text))
    return strings


def skip_zeros(data: memoryview, offset: int) -> int:
    """The offset of the first byte from `offset` on that is not padding."""
    step = 4096
    while chunk := bytes(data[offset : offset + step]):
        if chunk != bytes(len(chunk)):
            return offset + len(chunk) - len(chunk.lstrip(b"\0"))
        offset += len(chunk)
        if step < _LONG_RUN:
            step *= 2
        else:
            release_pages(data)
    return len(data)


def align_up(value: int, alignment: int) -> int:
    return -(-value // alignment) * alignment


def size_of(chunks: Chunks) -> int:
    return sum(map(len, chunks))


def words_in(text: bytes) -> set[bytes]:
    """All that could be an identifier of C."""
    return set(text.translate(_WORDS_ONLY).split())
