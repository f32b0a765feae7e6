"""Takes the code objects out of a file, and reads their ELF structure with pyelftools."""

import io
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard
from elftools.elf.elffile import ELFFile

PLAIN_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
_EITHER_MAGIC = re.compile(PLAIN_MAGIC + b"|" + COMPRESSED_MAGIC)
_COMPRESSED_HEADERS = {2: struct.Struct("<8xI12x"), 3: struct.Struct("<8xQ16x")}  # by version; yields the total size
_NT_AMDGPU_METADATA = 32


class Entry(NamedTuple):
    id: str
    image: bytes

    @property
    def target(self) -> str:
        return self.id.partition("--")[2]

    def metadata_note_count(self) -> int:
        sections = ELFFile(io.BytesIO(self.image)).iter_sections("SHT_NOTE")
        return sum(note["n_type"] == _NT_AMDGPU_METADATA for section in sections for note in section.iter_notes())

    def instructions(self) -> dict[str, bytes]:
        """The machine code of each function."""
        elf = ELFFile(io.BytesIO(self.image))
        text = elf.get_section_by_name(".text")
        return {
            symbol.name: text.data()[symbol["st_value"] - text["sh_addr"] :][: symbol["st_size"]]
            for symbol in elf.get_section_by_name(".symtab").iter_symbols()
            if symbol["st_info"]["type"] == "STT_FUNC"
        }


def bundles(path: Path) -> bytes:
    """The `.hip_fatbin` section of an ELF file, or the whole of a bare bundle."""
    data = path.read_bytes()
    if not data.startswith(b"\x7fELF"):
        return data
    section = ELFFile(io.BytesIO(data)).get_section_by_name(".hip_fatbin")
    return section.data() if section else b""


def entries(path: Path) -> list[Entry]:
    return [entry for entry in _entries(bundles(path)) if not entry.id.startswith("host-")]


def instructions(path: Path) -> dict[tuple[str, str], bytes]:
    """The machine code in a file, by target and function."""
    return {(entry.target, name): code for entry in entries(path) for name, code in entry.instructions().items()}


def _entries(data: bytes) -> Iterator[Entry]:
    end = 0
    while found := _EITHER_MAGIC.search(data, end):
        start = found.start()
        if found[0] == COMPRESSED_MAGIC:
            header = _COMPRESSED_HEADERS[data[start + 4]]
            end = start + header.unpack_from(data, start)[0]
            yield from _entries(
                zstandard.ZstdDecompressor().decompressobj().decompress(data[start + header.size : end])
            )
            continue
        (count,) = struct.unpack_from("<Q", data, found.end())
        at = end = found.end() + 8
        for _ in range(count):
            offset, size, id_size = struct.unpack_from("<QQQ", data, at)
            at += 24 + id_size
            end = max(end, at, start + offset + size)
            yield Entry(data[at - id_size : at].decode(), data[start + offset : start + offset + size])
