"""Changes the bundles of a Windows file where they lie. Nothing moves, so the file keeps its size and its tables."""

from collections.abc import Mapping

from hipcc_py.bundler.base.binary import Chunks, size_of
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION

_ZEROS = memoryview(bytes(1 << 20))
_NO_CHECKSUM = bytes(4)  # Windows asks only drivers for one


def with_bundles(binary: Binary, bundles: Mapping[int, Chunks]) -> Chunks:
    """`bundles` are the new ones, by the offset of the old."""
    data, program = binary.data, binary.windows_program
    if program and program.is_signed:
        raise FormatError("it is signed, and a change would break the signature; repair it before it is signed")
    changes: list[tuple[int, int, Chunks]] = []
    if program:
        changes.append((program.checksum_offset, len(_NO_CHECKSUM), [_NO_CHECKSUM]))
    starts = sorted(place.offset for place in binary.places())
    for offset, chunks in bundles.items():
        section = next((span for span in binary.spans_of(FAT_BINARY_SECTION) if offset in span), None)
        if section is None:
            raise FormatError(f"its bundles are not all in a section named {FAT_BINARY_SECTION}; build it again")
        room = min(section.stop, next((start for start in starts if start > offset), section.stop)) - offset
        if size_of(chunks) > room:
            cause = f"a bundle would grow from {room} to {size_of(chunks)} bytes, and in a Windows file none can"
            raise FormatError(f"{cause}; add --keep or --compress, or build it again")
        whole, rest = divmod(room - size_of(chunks), len(_ZEROS))
        changes.append((offset, room, [*chunks, *[_ZEROS] * whole, _ZEROS[:rest]]))
    result: list[bytes | memoryview] = []
    end = 0
    for offset, size, chunks in sorted(changes, key=lambda change: change[0]):
        result += [data[end:offset], *chunks]
        end = offset + size
    return [*result, data[end:]]
