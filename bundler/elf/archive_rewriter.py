"""Copies an archive with new contents for its members. Names, dates, modes and the symbol index all stay."""

from collections.abc import Iterable, Sequence
from typing import BinaryIO

from hipcc_py.bundler.base.binary import Chunks, cut, size_of
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.output import pour_chunks

from .archive import MAGIC

_HEADER_SIZE = 60
_SIZE_FIELD = slice(48, 58)
_INDEX_WORDS = {b"/": 4, b"/SYM64/": 8}


def write_changed_archive(
    file: BinaryIO, data: memoryview, members: Sequence[range], contents: Iterable[Chunks]
) -> None:
    """`members` are the spans in `data` that `contents` replace, one by one. They must define the same symbols."""
    moved, end = {}, 0
    for member, chunks in zip(members, contents, strict=True):
        start, size = member.start - _HEADER_SIZE, size_of(chunks)
        header = bytearray(data[start : member.start])
        if header[_SIZE_FIELD].strip() != b"%d" % len(member):
            raise FormatError("an archive in the BSD format cannot be rewritten; make it again with GNU ar")
        header[_SIZE_FIELD] = b"%-10d" % size
        pour_chunks(file, [data[end:start]])  # the magic, the index and the table of names
        moved[start] = file.tell()
        pour_chunks(file, [bytes(header), *chunks, b"\n" * (size % 2)])
        end = member.stop + len(member) % 2
    pour_chunks(file, [data[end:]])

    # The index comes first, and gives the offset of a member's header for each symbol.
    if word := _INDEX_WORDS.get(bytes(data[len(MAGIC) :][:16]).rstrip()):
        start = len(MAGIC) + _HEADER_SIZE + word
        count = int.from_bytes(data[start - word : start], "big")
        table = cut(data, start, count * word, "the archive's index")
        offsets = [moved.get(int.from_bytes(table[at : at + word], "big")) for at in range(0, len(table), word)]
        if not all(offset is not None and offset < 1 << 8 * word for offset in offsets):
            raise FormatError("the archive's index is damaged, or too narrow for its new size; repair its members")
        file.seek(start)
        file.write(b"".join(offset.to_bytes(word, "big") for offset in offsets if offset))
