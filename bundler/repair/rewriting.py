"""Putting edited bundles back into each kind of file."""

import mmap
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from hipcc_py.bundler import compression, elf, offload_binary
from hipcc_py.bundler.binary import align_up, decode, skip_zeros, unpack
from hipcc_py.bundler.bundle import FAT_BINARY_ALIGNMENT, MAGIC, write_bundle
from hipcc_py.bundler.editing.elf_rewriter import Patched, lay_out, rows
from hipcc_py.bundler.elf_writer import Chunks, with_contents
from hipcc_py.bundler.errors import FormatError
from hipcc_py.bundler.host import wrappers
from hipcc_py.bundler.host.image import WORD
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.locate import Binary, Place, payload_kind
from hipcc_py.bundler.output import pour_chunks
from hipcc_py.bundler.text_bundle import write_text_bundle

from .edits import Drop, Edit, edited

Edits = Mapping[int, Sequence[Edit]]  # by bundle
_OFFLOAD_BINARY_SIZE_FIELD = 8


class Workshop(NamedTuple):
    folder: str  # for scratch files, which may be as large as the output
    reached: Callable[[int], None]  # is told each offset in the file up to which bundles are done


class _Row:
    """Bundles in a row, as in `.hip_fatbin`. They gather in a file, so that only one is ever in memory."""

    def __init__(self, scratch: BinaryIO, origin: int) -> None:
        self._scratch, self._origin = scratch, origin
        self._spans: dict[int, range] = {}  # where each bundle is, by where it began

    def add(self, place: Place, chunks: Chunks) -> None:
        end = self._scratch.tell()
        start = align_up(end, FAT_BINARY_ALIGNMENT)
        pour_chunks(self._scratch, [bytes(start - end), *chunks])
        self._spans[place.offset - self._origin] = range(start, self._scratch.tell())

    def contents(self) -> memoryview:
        self._scratch.flush()
        return memoryview(mmap.mmap(self._scratch.fileno(), 0, prot=mmap.PROT_READ) if self._spans else b"")

    def moved(self, offset: int) -> range:
        """The bundle that began at this offset in the row. Any other offset goes to the end of the one before it."""
        if offset in self._spans:
            return self._spans[offset]
        end = max((span.stop for start, span in self._spans.items() if start < offset), default=0)
        return range(end, end)


def rewritten(binary: Binary, edits: Edits, workshop: Workshop) -> Chunks:
    if binary.host is None:
        return _bare_file(binary, edits, workshop)
    return _linked_file(binary, binary.host, edits, workshop) if binary.image else _object(binary, edits, workshop)


def _stored(binary: Binary, place: Place, edits: Sequence[Edit]) -> Chunks:
    if not edits:
        return [binary.data[place.offset : place.offset + place.bundle.size]]
    entries, compressed = edited(place.bundle, edits)
    if place.form == "bare" and len(entries) == 1:
        return [entries[0].payload]
    plain = write_bundle(entries, FAT_BINARY_ALIGNMENT if place.is_final else 1)
    return compression.compress(plain, compressed) if compressed else plain


def _row(binary: Binary, span: range, edits: Edits, workshop: Workshop) -> tuple[_Row, memoryview]:
    """The bundles that lie in this span of the file, after their edits."""
    with tempfile.TemporaryFile(dir=workshop.folder) as scratch:
        row = _Row(scratch, span.start)
        for number, place in enumerate(binary.places()):
            if place.offset in span:
                row.add(place, _stored(binary, place, edits.get(number, ())))
                workshop.reached(place.offset + place.bundle.size)
        return row, row.contents()


def _bare_file(binary: Binary, edits: Edits, workshop: Workshop) -> Chunks:
    place = next(binary.places())
    if payload_kind(binary.data) == "bitcode":
        raise FormatError("its device code is inside the host's bitcode; repair the program that it is linked into")
    if place.form == "text":
        comment = re.search(rb"//|#|;", binary.data)
        return write_text_bundle(edited(place.bundle, edits[0])[0], decode(comment[0]) if comment else "//")
    if place.form == "offload-binary":
        return _offload_binaries(binary.data, edits[0])
    return [_row(binary, range(len(binary.data)), edits, workshop)[1]]


def _offload_binaries(data: memoryview, edits: Sequence[Edit]) -> Chunks:
    dropped = {edit.number for edit in edits if isinstance(edit, Drop)}
    chunks, offset = [], 0
    for number, _ in enumerate(offload_binary.read_offload_binaries(data)):
        start = skip_zeros(data, offset)
        offset = start + unpack(WORD, data, start + _OFFLOAD_BINARY_SIZE_FIELD, "an offload binary's size")[0]
        chunks += [] if number in dropped else [data[start:offset]]
    return chunks


def _linked_file(binary: Binary, file: elf.Elf, edits: Edits, workshop: Workshop) -> Chunks:
    section = file.section(FAT_BINARY_SECTION)
    span = range(section.offset, section.offset + section.size) if section else range(0)
    offsets = [wrapper.bundle_offset for wrapper in binary.wrappers if wrapper.bundle_offset is not None]
    if section is None or not all(offset in span for offset in offsets):
        cure = "repair it before its section headers are removed, and keep that section in the linker script"
        raise FormatError(f"its bundles are not all in a section named {FAT_BINARY_SECTION}; {cure}")
    row, contents = _row(binary, span, edits, workshop)
    layout = lay_out(file, section, len(contents))

    patches = dict(_moved_symbols(file, section, row, layout.address))
    for wrapper in binary.wrappers:
        pointer = wrapper.pointer
        if pointer.address is None or wrapper.bundle_offset is None or pointer.symbol:
            continue  # one that goes through a symbol follows that
        address = WORD.pack(layout.address + row.moved(pointer.address - section.addr).start)
        patches[pointer.offset] = address
        if pointer.addend_offset is not None:
            patches[pointer.addend_offset] = address
    return layout.write([contents], patches)


def _moved_symbols(file: elf.Elf, section: elf.Section, row: _Row, address: int) -> Iterator[tuple[int, bytes]]:
    """The changed rows of the symbol tables, by offset in the file."""
    for table in file.sections:
        if table.type in (elf.SHT_SYMTAB, elf.SHT_DYNSYM):
            for symbol, (at, fields) in zip(file.symbol_table(table.type), rows(file, table, elf.SYMBOL), strict=False):
                if symbol.shndx == section.number:
                    span = row.moved(symbol.value - section.addr)
                    yield at, elf.SYMBOL.pack(*fields[:4], address + span.start, symbol.size and len(span))


def _object(binary: Binary, edits: Edits, workshop: Workshop) -> Chunks:
    file = elf.Elf(binary.data)
    places = {number: place[:2] for number, place in enumerate(binary.places()) if number in edits}
    contents: dict[int, Chunks] = {}
    dropped: list[int] = []
    for number, (form, offset) in places.items():
        if form == "sections":
            named = [section for section in file.sections if section.name.startswith(decode(MAGIC))]
            dropped += (named[edit.number].number for edit in edits[number] if isinstance(edit, Drop))
        elif form == "offload-binary":
            section = next(
                each for each in file.sections if (each.name, each.offset) == (offload_binary.SECTION, offset)
            )
            contents[section.number] = _offload_binaries(file.contents(section), edits[number])

    patches: list[tuple[int, bytes]] = []
    for section in file.sections:
        span = range(section.offset, section.offset + section.size)
        if section.name == FAT_BINARY_SECTION and any(offset in span for _, offset in places.values()):
            row, bundles = _row(binary, span, edits, workshop)
            contents[section.number] = [bundles]
            patches += [*_moved_symbols(file, section, row, 0), *_moved_addends(file, section, row)]
    return with_contents(file, contents | _patched_tables(file, patches), dropped)


def _moved_addends(file: elf.Elf, section: elf.Section, row: _Row) -> Iterator[tuple[int, bytes]]:
    """After `ld -r`, each wrapper finds its bundle by an offset from the section's symbol."""
    for table in file.sections:
        if table.type == elf.SHT_RELA and file.section_at(table.info).name == wrappers.SECTION:
            for at, (offset, kind, number, addend) in rows(file, table, elf.RELOCATION):
                if number < len(file.symbols) and (symbol := file.symbols[number]).shndx == section.number:
                    addend = row.moved(symbol.value + addend).start - row.moved(symbol.value).start
                    yield at, elf.RELOCATION.pack(offset, kind, number, addend)


def _patched_tables(file: elf.Elf, patches: Sequence[tuple[int, bytes]]) -> dict[int, Chunks]:
    tables: dict[int, Chunks] = {}
    patched = Patched(file.data, dict(patches))
    for table in file.sections:
        if table.type in (elf.SHT_SYMTAB, elf.SHT_RELA):
            tables[table.number] = list(patched.between(table.offset, table.offset + len(file.contents(table))))
    return tables
