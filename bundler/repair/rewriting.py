"""Puts edited bundles back into each kind of file."""

import mmap
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import BinaryIO, NamedTuple

from hipcc_py.bundler.base.binary import Chunks, align_up
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.output import pour_chunks
from hipcc_py.bundler.base.patches import Patched
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import WORD
from hipcc_py.bundler.elf.object_writer import with_contents
from hipcc_py.bundler.elf.resizing import lay_out
from hipcc_py.bundler.files.carriers import CARRIERS
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.files.place import Place, payload_kind
from hipcc_py.bundler.host import wrappers
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.offload import compression
from hipcc_py.bundler.offload.bundle import FAT_BINARY_ALIGNMENT, write_bundle

from .edits import Drop, Edit, edited
from .windows_files import with_bundles

Edits = Mapping[int, Sequence[Edit]]  # by bundle


class Workspace(NamedTuple):
    folder: str  # for scratch files, which may be as large as the output
    reached: Callable[[int], None]  # is told each offset in the file up to which bundles are done


class _BundleRow:
    """Bundles in a row, as in `.hip_fatbin`. They gather in a file, so that only one is ever in memory."""

    def __init__(self, file: BinaryIO, origin: int) -> None:
        self._file, self._origin = file, origin
        self._spans: dict[int, range] = {}  # where each bundle is, by where it began

    def add(self, place: Place, chunks: Chunks) -> None:
        end = self._file.tell()
        start = align_up(end, FAT_BINARY_ALIGNMENT)
        pour_chunks(self._file, [bytes(start - end), *chunks])
        self._spans[place.offset - self._origin] = range(start, self._file.tell())

    def contents(self) -> memoryview:
        self._file.flush()
        return memoryview(mmap.mmap(self._file.fileno(), 0, prot=mmap.PROT_READ) if self._spans else b"")

    def moved(self, offset: int) -> range:
        """The bundle that began at this offset in the row. Any other offset goes to the end of the one before it."""
        if offset in self._spans:
            return self._spans[offset]
        end = max((span.stop for start, span in self._spans.items() if start < offset), default=0)
        return range(end, end)


def rewritten(binary: Binary, edits: Edits, scratch: Workspace) -> Chunks:
    if payload_kind(binary.data) == "bitcode":
        raise FormatError("its device code is inside the host's bitcode; repair the program that it is linked into")
    if binary.windows:
        edited_places = ((place, edits[number]) for number, place in enumerate(binary.places()) if number in edits)
        return with_bundles(binary, {place.offset: stored(binary, place, own) for place, own in edited_places})
    forms = {number: place.form for number, place in enumerate(binary.places()) if number in edits}
    pruned = {number: without for number, form in forms.items() if (without := CARRIERS[form].without)}
    chunks: Chunks = [binary.data]
    if rest := {number: edits[number] for number in forms if number not in pruned}:
        chunks = _with_fat_binaries(binary, rest, scratch)
    for number, without in pruned.items():
        dropped = {edit.number for edit in edits[number] if isinstance(edit, Drop)}
        chunks = without(memoryview(b"".join(chunks)), dropped)
    return chunks


def _with_fat_binaries(binary: Binary, edits: Edits, scratch: Workspace) -> Chunks:
    if binary.host is None:
        return [_row(binary, range(len(binary.data)), edits, scratch)[1]]
    return _linked_file(binary, binary.host, edits, scratch) if binary.image else _object(binary, edits, scratch)


def stored(binary: Binary, place: Place, edits: Sequence[Edit]) -> Chunks:
    if not edits:
        return [binary.data[place.offset : place.offset + place.bundle.size]]
    entries, compressed = edited(place.bundle, edits)
    if place.form == "bare" and len(entries) == 1:
        return [entries[0].payload]
    plain = write_bundle(entries, FAT_BINARY_ALIGNMENT if place.is_final else 1)
    return compression.compress(plain, compressed) if compressed else plain


def _row(binary: Binary, span: range, edits: Edits, scratch: Workspace) -> tuple[_BundleRow, memoryview]:
    """The bundles that lie in this span of the file, after their edits."""
    with tempfile.TemporaryFile(dir=scratch.folder) as file:
        row = _BundleRow(file, span.start)
        for number, place in enumerate(binary.places()):
            if place.offset in span:
                row.add(place, stored(binary, place, edits.get(number, ())))
                scratch.reached(place.offset + place.bundle.size)
        return row, row.contents()


def _linked_file(binary: Binary, file: elf.Elf, edits: Edits, scratch: Workspace) -> Chunks:
    section = file.section(FAT_BINARY_SECTION)
    span = range(section.offset, section.offset + section.size) if section else range(0)
    offsets = [wrapper.bundle_offset for wrapper in binary.wrappers if wrapper.bundle_offset is not None]
    if section is None or not all(offset in span for offset in offsets):
        cure = "repair it before its section headers are removed, and keep that section in the linker script"
        raise FormatError(f"its bundles are not all in a section named {FAT_BINARY_SECTION}; {cure}")
    row, contents = _row(binary, span, edits, scratch)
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


def symbols_in(file: elf.Elf, section: elf.Section) -> Iterator[tuple[elf.Symbol, int, tuple[int, ...]]]:
    """Those that the section defines, each with the offset and the fields of its row in a symbol table."""
    for table in file.sections:
        if table.type in (elf.SHT_SYMTAB, elf.SHT_DYNSYM):
            rows = zip(file.symbol_table(table.type), file.rows_with_offsets(table, elf.SYMBOL), strict=False)
            yield from ((symbol, at, fields) for symbol, (at, fields) in rows if symbol.shndx == section.number)


def _moved_symbols(file: elf.Elf, section: elf.Section, row: _BundleRow, address: int) -> Iterator[tuple[int, bytes]]:
    """The changed rows of the symbol tables, by offset in the file."""
    for symbol, at, fields in symbols_in(file, section):
        span = row.moved(symbol.value - section.addr)
        yield at, elf.SYMBOL.pack(*fields[:4], address + span.start, symbol.size and len(span))


def _object(binary: Binary, edits: Edits, scratch: Workspace) -> Chunks:
    file = elf.Elf(binary.data)
    offsets = [place.offset for number, place in enumerate(binary.places()) if number in edits]
    contents: dict[int, Chunks] = {}
    patches: list[tuple[int, bytes]] = []
    for section in file.sections:
        span = range(section.offset, section.offset + section.size)
        if section.name == FAT_BINARY_SECTION and any(offset in span for offset in offsets):
            row, bundles = _row(binary, span, edits, scratch)
            contents[section.number] = [bundles]
            patches += [*_moved_symbols(file, section, row, 0), *_moved_addends(file, section, row)]
    return with_contents(file, contents | _patched_tables(file, patches))


def _moved_addends(file: elf.Elf, section: elf.Section, row: _BundleRow) -> Iterator[tuple[int, bytes]]:
    """After `ld -r`, each wrapper finds its bundle by an offset from the section's symbol."""
    for table in file.sections:
        if table.type == elf.SHT_RELA and file.section_at(table.info).name == wrappers.SECTION:
            for at, (offset, kind, number, addend) in file.rows_with_offsets(table, elf.RELOCATION):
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
