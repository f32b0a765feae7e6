"""Reads and writes text bundles, as from `-E` and `-S`. Each payload lies between two comments:

    // __CLANG_OFFLOAD_BUNDLE____START__ <entry ID>
    // __CLANG_OFFLOAD_BUNDLE____END__ <entry ID>

The comment mark is that of the payload's language: `//`, `#` or `;`.
"""

import re
from collections.abc import Sequence

from hipcc_py.bundler.base.binary import Chunks, decode, encode
from hipcc_py.bundler.base.errors import FormatError

from .bundle import MAGIC, MAX_ENTRIES, Entry

_START = re.compile(rb"(?://|#|;) " + MAGIC + rb"__START__ ([^\r\n]*)\r?\n?")
_END = re.compile(rb"\n(?://|#|;) " + MAGIC + rb"__END__ ([^\n]*)(\n?)")
_FIRST_LINE = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?://|#|;) " + MAGIC + rb"__START__ ")


def is_text_bundle(data: memoryview) -> bool:
    return _FIRST_LINE.match(data[:64]) is not None


def read_text_bundle(data: memoryview) -> list[Entry]:
    entries: list[Entry] = []
    position = 0
    while start := _START.search(data, position):
        name = decode(start[1])
        end = _END.search(data, start.end())
        if end is None or not (end[2] or end[1].startswith(start[1].rstrip())):
            raise FormatError(f"the text bundle is cut off: entry {name[:200]!r} has no end")
        if len(entries) == MAX_ENTRIES:
            raise FormatError(f"the text bundle has more than {MAX_ENTRIES} entries")
        entries.append(Entry(name, data[start.end() : end.start()]))
        position = end.end()
    rest = bytes(data[position : position + 64]).strip()
    if MAGIC in rest or (rest and MAGIC.startswith(rest.lstrip(b"/#; "))):
        raise FormatError("the text bundle is cut off in the line that starts an entry")
    return entries


def write_text_bundle(entries: Sequence[Entry], comment: str) -> Chunks:
    chunks: list[bytes | memoryview] = []
    for entry in entries:
        start, end = (encode(f"\n{comment} {decode(MAGIC)}__{mark}__ {entry.id}\n") for mark in ("START", "END"))
        chunks += [start, entry.payload, end]
    return chunks
