"""Reads and writes static libraries in the `ar` format.

An archive is a row of members, each behind a 60-byte text header. Names need not be unique.
Two members are special: `/` indexes the symbols, which is all that a linker searches, and `//` holds
long names. Windows' `.lib` files have a second `/`, in another layout, and end long names with a NUL.
A *thin* archive holds only headers; its names are paths, relative to the archive.
"""

import os
from collections.abc import Iterator, Sequence
from struct import Struct
from typing import NamedTuple

from hipcc_py.bundler.base.binary import Chunks, cut, decode, encode, map_file, starts_with, unpack
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.limits import MAX_NAME_SIZE

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER = Struct("16s32x10s2s")
_INDEX_NAMES = (b"/", b"/SYM64/", b"/<ECSYMBOLS>/", b"/<HYBRIDMAP>/", b"/<XFGHASHMAP>/")
_LONG_NAMES = b"//"
_BSD_INDEX = "__.SYMDEF"


class Member(NamedTuple):
    """A member, and where its bytes are: in the archive or, if that is thin, in another file."""

    name: str
    path: str
    offset: int
    size: int


class NewMember(NamedTuple):
    name: str
    contents: memoryview
    symbols: Sequence[str]  # what it defines, for the index


class _StoredMember(NamedTuple):
    name: str
    header: int
    offset: int
    size: int
    nested: int | None  # in a thin archive: the header's offset within the ordinary archive `name`


def is_archive(data: memoryview) -> bool:
    return starts_with(data, MAGIC) or is_thin(data)


def is_thin(data: memoryview) -> bool:
    return starts_with(data, THIN_MAGIC)


def read_archive(data: memoryview, path: str) -> list[Member]:
    """List the members of the archive at `path`, whose bytes are `data`."""
    if not is_thin(data):
        return [Member(slot.name, path, slot.offset, slot.size) for slot in _slots(data)]
    members = []
    inner: dict[str, dict[int, _StoredMember]] = {}
    for slot in _slots(data):
        target = os.path.join(os.path.dirname(path), slot.name)
        if "\0" in target:
            raise FormatError(f"the thin member {slot.name!r} is no valid path")
        if slot.nested is None:
            # The header's size goes stale when the object is rebuilt, and linkers read the file.
            size = os.path.getsize(target) if os.path.isfile(target) else slot.size
            members.append(Member(slot.name, target, 0, size))
            continue
        if target not in inner:
            contents = map_file(target)
            if not starts_with(contents, MAGIC):
                raise FormatError(f"the thin member {slot.name!r} is said to be an ordinary archive, but is not")
            inner[target] = {each.header: each for each in _slots(contents)}
        if (found := inner[target].get(slot.nested)) is None:
            raise FormatError(f"{slot.name!r} has no member at offset {slot.nested}")
        members.append(Member(found.name, target, found.offset, found.size))
    return members


def _last_indexed(name: str, index: memoryview) -> int:
    """The offset of the last symbol's member. GNU's index lists offsets; BSD's pairs each with a name."""
    word, what = 8 if "64" in name else 4, "the archive's index"
    if name.startswith(_BSD_INDEX):
        size = int.from_bytes(cut(index, 0, word, what), "little")
        return int.from_bytes(cut(index, size, word, what), "little")
    count = int.from_bytes(cut(index, 0, word, what), "big")
    return int.from_bytes(cut(index, count * word, word, what), "big")


def _slots(data: memoryview) -> Iterator[_StoredMember]:
    thin, long_names = is_thin(data), b""
    header, last = len(MAGIC), 0
    while header < len(data):
        name, size_text, end_mark = unpack(_HEADER, data, header, "an archive member's header")
        name = name.rstrip()
        if end_mark != b"`\n" or not size_text.strip().isdigit():
            raise FormatError(f"the archive member's header at offset {header} is damaged")
        offset, size = header + _HEADER.size, int(size_text)
        special = name in _INDEX_NAMES or name == _LONG_NAMES
        stored = cut(data, offset, size if special or not thin else 0, f"archive member {decode(name)!r}")
        if name == _LONG_NAMES:
            long_names = bytes(stored)
            if b"/\n" not in long_names:  # as on Windows
                long_names = long_names.replace(b"\0", b"\n")
        elif special and header == len(MAGIC):
            last = _last_indexed(decode(name), stored) if size else 0
        elif special:
            pass  # a further index, for Windows' linkers
        elif name.startswith(b"#1/") and name[3:].isdigit():  # BSD: the name leads the contents
            if (length := int(name[3:])) > MAX_NAME_SIZE:
                raise FormatError(f"an archive member's name claims {length} bytes; the limit is {MAX_NAME_SIZE}")
            text = decode(cut(stored, 0, length, "an archive member's name")).rstrip("\0")
            if text.startswith(_BSD_INDEX):
                last = _last_indexed(text, stored[length:])
            else:
                yield _StoredMember(text, header, offset + length, size - length, None)
        else:
            text, nested = _gnu_name(name, long_names)
            yield _StoredMember(text, header, offset, size, nested)
        header = offset + len(stored) + len(stored) % 2
    if last >= len(data):  # nothing but the index shows a cut between two members
        raise FormatError(f"the archive is cut off: it ends at {len(data)}, before a member at {last}")


def _gnu_name(field: bytes, long_names: bytes) -> tuple[str, int | None]:
    start, _, nested = field[1:].rstrip(b"/ ").partition(b":")
    if not (field.startswith(b"/") and start.isdigit()):
        return decode(field.removesuffix(b"/")), None
    end = long_names.find(b"\n", int(start), int(start) + MAX_NAME_SIZE + len(b"/\n"))
    if end < 0:
        raise FormatError(f"an archive member's name, at {int(start)}, lies outside the table of names")
    return decode(long_names[int(start) : end].removesuffix(b"/")), int(nested) if nested.isdigit() else None


def write_archive(members: Sequence[NewMember]) -> Chunks:
    """A deterministic GNU archive with a symbol index."""
    names, fields = bytearray(), []
    for member in members:
        fields.append(b"/%d" % len(names))
        names += encode(member.name) + b"/\n"
    symbols = b"".join(encode(symbol) + b"\0" for member in members for symbol in member.symbols)
    count = sum(len(member.symbols) for member in members)
    wide = sum(len(member.contents) for member in members) >= 1 << 31
    word = 8 if wide else 4

    body = _stored(_LONG_NAMES, bytes(names))
    index_size = word * (count + 1) + len(symbols)
    position = len(MAGIC) + _HEADER.size + index_size + index_size % 2 + sum(map(len, body))
    index = [count.to_bytes(word, "big")]
    for field, member in zip(fields, members, strict=True):
        index.append(position.to_bytes(word, "big") * len(member.symbols))
        stored = _stored(field, member.contents)
        position += sum(map(len, stored))
        body += stored
    return [MAGIC, *_stored(b"/SYM64/" if wide else b"/", b"".join(index) + symbols), *body]


def _stored(name: bytes, contents: bytes | memoryview) -> list[bytes | memoryview]:
    header = b"%-16s%-12d%-6d%-6d%-8d%-10d`\n" % (name, 0, 0, 0, 644, len(contents))
    return [header, contents, b"\n" * (len(contents) % 2)]
