"""Files that are cut, that lie, or that are made to cost far more than their size. Each starts from the seeds."""

import io
import struct
import zipfile
from collections.abc import Callable, Sequence

from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.object_writer import NewSection, with_contents, with_sections
from tests.support.fat_binary import PLAIN_MAGIC
from tests.support.reports import ID, patched

GIB = 1 << 30
GPU = f"{ID}gfx90a".encode()
_BLOCK = 128 << 10


def table_of(entries: Sequence[tuple[int, int, bytes]]) -> bytes:
    """The head of a bundle whose entries have these offsets, sizes and IDs."""
    rows = (struct.pack("<QQQ", offset, size, len(name)) + name for offset, size, name in entries)
    return PLAIN_MAGIC + struct.pack("<Q", len(entries)) + b"".join(rows)


def bomb(size: int, stated: int | None = None, head: bytes = b"") -> bytes:
    """A compressed bundle whose entry is `head` and then `size` zeros, in zstd's blocks of one repeated byte."""
    start = table_of([(56 + len(GPU), len(head) + size, GPU)]) + head
    stream = b"\x28\xb5\x2f\xfd\x00\x38" + (len(start) << 3).to_bytes(3, "little") + start
    stream += struct.pack("<I", _BLOCK << 3 | 2) * (size // _BLOCK) + b"\1\0\0"
    return b"CCOB" + struct.pack("<HHQQ8x", 3, 1, 32 + len(stream), stated or len(start) + size) + stream


def archive_of(members: Sequence[tuple[str, bytes]], magic: bytes = b"!<arch>\n") -> bytes:
    """With no index. A name is the header's whole field."""
    rows = (b"%-48s%-10d`\n" % (name.encode(), len(data)) + data + b"\n" * (len(data) % 2) for name, data in members)
    return magic + b"".join(rows)


def thin_archive_of(name: str) -> bytes:
    return archive_of([(name, b"")], b"!<thin>\n")


def wheel_of(members: dict[str, bytes], method: int = zipfile.ZIP_DEFLATED, stated: int = 0, repeats: int = 1) -> bytes:
    """Its directory may state another size for each member, and list each several times."""
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as wheel:
        for name, data in members.items():
            wheel.writestr(name, data)
            wheel.filelist[-1].file_size = stated or len(data)
        wheel.filelist *= repeats
    return file.getvalue()


def with_section(data: bytes, name: str, contents: bytes) -> bytes:
    return b"".join(with_sections(elf.Elf(memoryview(data)), [NewSection(name, [contents])]))


def with_section_field(data: bytes, name: str, **fields: int) -> bytes:
    file = elf.Elf(memoryview(data))
    section = file.section(name)
    return patched(data, file.header.shoff + section.number * elf.SECTION.size, section._replace(**fields).pack())


def with_section_repeated(data: bytes, name: str, count: int) -> bytes:
    file = elf.Elf(memoryview(data))
    rows = [section.pack() for section in file.sections] + [file.section(name).pack()] * count
    header = file.header._replace(shoff=len(data), shnum=len(rows))
    return patched(data, 0, elf.HEADER.pack(*header)) + b"".join(rows)


def with_one_long_name(data: bytes, count: int) -> bytes:
    """An object with `count` more symbols, whose names are all ends of one name of a megabyte."""
    file = elf.Elf(memoryview(data))
    strings, symbols = file.section(".strtab"), file.section(".symtab")
    rows = b"".join(elf.SYMBOL.pack(strings.size + start, elf.STB_WEAK << 4, 0, 0, 0, 0) for start in range(count))
    added = {strings: b"n" * (1 << 20) + b"\0", symbols: rows}
    return b"".join(with_contents(file, {each.number: [file.contents(each), more] for each, more in added.items()}))


def doubling_name(levels: int) -> str:
    """The mangled name of `f(A<int, int>, A<A<int, int>, A<int, int>>, ...)`."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    numbers = ((digits[level // 36] if level >= 36 else "") + digits[level % 36] for level in range(levels))
    return "_Z1f1AIiiE" + "".join(f"S_IS{number}_S{number}_E" for number in numbers)


def with_loads_repeated(data: bytes, count: int) -> bytes:
    file = elf.Elf(memoryview(data))
    rows = [elf.SEGMENT.pack(*each) for each in file.segments + file.segments_of(elf.PT_LOAD)[:1] * count]
    return patched(data, 0, elf.HEADER.pack(*file.header._replace(phoff=len(data), phnum=len(rows)))) + b"".join(rows)


def with_nested_metadata(code_object: bytes) -> bytes:
    """Its note is a list in a list, 100,000 times."""
    packed = b"\x91" * 99_999 + b"\0"
    note = struct.pack("<III", 7, len(packed), 32) + b"AMDGPU\0\0" + packed
    return with_section_field(code_object, ".note", offset=len(code_object), size=len(note)) + note


def bitcode_of_free_operands() -> bytes:
    """Its module has an abbreviation of 64 literals, so each record of 3 bits stands for 64 numbers."""

    def bits(*fields: tuple[int, int]) -> bytes:
        text = "".join(f"{value:0{width}b}" for value, width in reversed(fields))
        return int(text, 2).to_bytes(-(-len(text) // 32) * 4, "little")

    def block(number: int, body: bytes) -> bytes:
        return bits((1, 2), (number, 8), (3, 4)) + struct.pack("<I", len(body) // 4) + body

    abbreviation = [(2, 3), (16, 5), (4, 5), *[(1, 1), (99, 8)] * 64]
    return b"BC\xc0\xde" + block(8, bits(*abbreviation, *[(4, 3)] * 1000, (0, 3))) + block(23, bits((0, 3)))


def with_code_object(data: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """An object whose one code object has some of its bytes changed."""
    start = data.rindex(elf.MAGIC)
    return data[:start] + change(data[start:])


def with_header_field(data: bytes, **fields: int) -> bytes:
    return patched(data, 0, elf.HEADER.pack(*elf.Elf(memoryview(data)).header._replace(**fields)))


def with_code_segment_field(data: bytes, **fields: int) -> bytes:
    file = elf.Elf(memoryview(data))
    segment = next(each for each in file.segments_of(elf.PT_LOAD) if each.holds(file.section(".text")))
    offset = file.header.phoff + file.segments.index(segment) * elf.SEGMENT.size
    return patched(data, offset, elf.SEGMENT.pack(*segment._replace(**fields)))
