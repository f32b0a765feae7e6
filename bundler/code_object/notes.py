"""Reads a code object's notes, whose metadata is a MessagePack map that names the target and lists the kernels.

A linker leaves one such note per input, and COMGR silently drops some of those with all their kernels, so we always
merge them into one.
"""

import re
from collections.abc import Iterator, Sequence
from struct import Struct
from typing import Any, NamedTuple

import msgpack

from hipcc_py.bundler.base.binary import align_up, cut, unpack
from hipcc_py.bundler.base.errors import FormatError, printable
from hipcc_py.bundler.gpu.targets import TargetId, target_in

NT_AMDGPU_METADATA = 32
_OWNER = b"AMDGPU\0"
_NOTE = Struct("<III")
# MessagePack: a small map, its first key, and the length of a list in one of its three forms.
_KERNEL_LIST = re.compile(rb"[\x81-\x8f]\xaeamdhsa\.kernels(?:([\x90-\x9f])|\xdc(..)|\xdd(....))", re.DOTALL)
Metadata = dict[str, Any]


class Note(NamedTuple):
    owner: bytes
    type: int
    contents: memoryview

    @property
    def is_metadata(self) -> bool:
        return (self.owner, self.type) == (_OWNER, NT_AMDGPU_METADATA)

    def pack(self) -> bytes:
        parts = (part.ljust(align_up(len(part), 4), b"\0") for part in (self.owner, bytes(self.contents)))
        return _NOTE.pack(len(self.owner), len(self.contents), self.type) + b"".join(parts)


def read_notes(area: memoryview) -> Iterator[Note]:
    offset = 0
    while offset < len(area):
        owner_size, size, note_type = unpack(_NOTE, area, offset, "a note's header")
        owner = bytes(cut(area, offset + _NOTE.size, owner_size, "a note's owner"))
        offset += _NOTE.size + align_up(owner_size, 4)
        yield Note(owner, note_type, cut(area, offset, size, "a note"))
        offset += align_up(size, 4)


def unpack_metadata(packed: memoryview) -> Metadata:
    try:
        metadata = msgpack.unpackb(packed, unicode_errors="surrogateescape", strict_map_key=False)
    except (ValueError, TypeError, MemoryError) as error:  # msgpack makes room for a list before it reads it
        cause = printable(str(error)) or "it is nested too deeply"
        raise FormatError(f"the metadata note is damaged ({cause})") from None
    if not isinstance(metadata, dict) or not _is_well_formed(metadata):
        raise FormatError("the metadata note is damaged (it is not a map with a list of named kernels)")
    return metadata


def count_kernels(packed: memoryview) -> int | None:
    """Reads the length of their list without unpacking it. None unless the map opens with it, as LLVM's do."""
    if (match := _KERNEL_LIST.match(packed)) is None:
        return None
    return int.from_bytes(match[2] or match[3], "big") if match[1] is None else match[1][0] & 15


def noted_target(metadata: Metadata) -> TargetId | None:
    return target_in(f"-{metadata.get('amdhsa.target', '')}")


def _is_well_formed(metadata: Metadata) -> bool:
    kernels, formats = metadata.get("amdhsa.kernels", []), metadata.get("amdhsa.printf", [])
    version = metadata.get("amdhsa.version", [])
    return (
        isinstance(kernels, list)
        and all(isinstance(kernel, dict) for kernel in kernels)
        and all(isinstance(kernel.get(key), str) for kernel in kernels for key in (".name", ".symbol"))
        and isinstance(formats, list)
        and all(isinstance(text, str) for text in formats)
        and isinstance(metadata.get("amdhsa.target", ""), str)
        and isinstance(version, list)
        and all(isinstance(number, int) for number in version)
    )


def metadata_note(metadata: Metadata) -> Note:
    try:
        return Note(_OWNER, NT_AMDGPU_METADATA, memoryview(msgpack.packb(metadata, unicode_errors="surrogateescape")))
    except ValueError:  # it reads deeper than it writes
        raise FormatError("the metadata note is damaged (it is nested too deeply)") from None


def merge_metadata(notes: Sequence[Metadata]) -> Metadata:
    """One map with every kernel and printf format once. Other keys come from the first note that has them."""
    merged = {key: value for note in reversed(notes) for key, value in note.items()}
    kernels = {kernel[".name"]: kernel for note in notes for kernel in note.get("amdhsa.kernels", ())}
    merged["amdhsa.kernels"] = list(kernels.values())
    if "amdhsa.printf" in merged:
        merged["amdhsa.printf"] = list(dict.fromkeys(text for note in notes for text in note.get("amdhsa.printf", ())))
    return dict(sorted(merged.items(), key=lambda item: str(item[0])))
