"""Resizing one section of a linked program or shared library, so that the file really shrinks or grows.

Code and data keep their addresses. A smaller section leaves a hole: its segment is split in two, and the pages
between the halves leave the file. A section that has outgrown its place moves to a new segment after all the others.

Either takes more program headers. GNU strip puts that table back behind the ELF header wherever it finds it, so the
table must grow where it is. The notes and lookup tables that follow it make way, and travel behind the resized section:
only headers and `.dynamic` point to them.
"""

from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from struct import Struct
from typing import NamedTuple

from hipcc_py.bundler import elf
from hipcc_py.bundler.binary import align_up
from hipcc_py.bundler.elf_writer import Chunks, size_of
from hipcc_py.bundler.errors import FormatError

Patches = Mapping[int, bytes]  # by offset in the original file

_PAGE = 4096
_PT_NULL, _PT_PHDR, _PF_R = 0, 6, 4
_SHT_HASH, _SHT_DYNAMIC, _SHF_TLS = 5, 6, 0x400
_GNU_TABLES = (0x6FFFFFF6, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF)  # hash, and symbol versions
_MOVABLE_TYPES = (elf.SHT_NOTE, elf.SHT_DYNSYM, elf.SHT_STRTAB, _SHT_HASH, *_GNU_TABLES)
_TAGS_OF_MOVABLE = (4, 5, 6, 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE)  # DT_HASH ... DT_VERNEED
_DYNAMIC = Struct("<QQ")
_MAX_ALIGNMENT, _MAX_ADDRESS = 1 << 30, 1 << 60


class _Block(NamedTuple):
    """Neighbouring sections that move as one."""

    offset: int
    addr: int
    size: int
    alignment: int

    def holds(self, address: int) -> bool:
        return self.addr <= address < self.addr + self.size


class _Room(NamedTuple):
    """A program header table of some capacity, and what it costs."""

    capacity: int
    segments: list[elf.Segment]
    evicted: list[_Block]


class _Site:
    """The section where it stands, and its neighbours."""

    def __init__(self, file: elf.Elf, section: elf.Section) -> None:
        self.file, self.section = file, section
        self.loads = [segment for segment in file.segments if segment.type == elf.PT_LOAD]
        self.home = self._home()
        loaded = [each for each in file.sections if _is_loaded(each) and each != section]
        mates = [each for each in loaded if 0 <= each.addr - self.home.vaddr < self.home.memsz]
        after = sorted((each for each in mates if each.addr >= section.addr), key=lambda each: each.addr)
        if after and after[0].addr < section.addr + section.size:
            raise FormatError(f"sections {section.name!r} and {after[0].name!r} overlap")
        # What an earlier rewrite put behind the section stays with it.
        self.riders = [_block(after)] if after and all(map(_is_movable, after)) else []
        self.tail = after[0].addr - self.home.vaddr if after and not self.riders else None
        """Where in the segment the sections begin that must keep their addresses."""
        ends = [each.offset + each.size for each in mates if each.addr < section.addr]
        self.head_end = max(ends, default=0 if self.home.offset else section.offset)

        end = max([section.offset + section.size, *(each.offset + each.size for each in self.riders)])
        starts = [each.offset for each in file.sections if each.type != elf.SHT_NOBITS and each.size]
        starts += [*(each.offset for each in self.loads), file.header.shoff, len(file.data)]
        self.resume = min(at for at in starts if at >= end) if self.tail is None else self.home.offset + self.tail
        """The offset of whatever comes next in the file."""
        if not section.offset <= self.resume <= len(file.data):
            raise FormatError(f"what follows section {section.name!r} lies outside the file")
        self.loaded_end = max(self.resume, *(each.offset + each.filesz for each in self.loads))

    def _home(self) -> elf.Segment:
        file, section = self.file, self.section
        file.contents(section)
        if any(each.offset + each.filesz > len(file.data) or each.align > _MAX_ALIGNMENT for each in self.loads):
            raise FormatError("a segment is cut off, or has an impossible alignment")
        places = [*(each[2:7] for each in file.segments), *((each.addr, each.offset) for each in file.sections)]
        if max(map(max, places)) > _MAX_ADDRESS:
            raise FormatError("a segment or section has an impossible address")
        for each in self.loads:
            start = section.addr - each.vaddr
            if 0 <= start <= each.filesz - section.size and section.offset == each.offset + start:
                return each
        raise FormatError(f"section {section.name!r} is in no loaded segment")

    @property
    def address_limit(self) -> float:
        """How far the section may reach where it is."""
        if self.tail is not None:
            return self.home.vaddr + self.tail
        later = [each for each in self.loads if each.vaddr > self.section.addr]
        return min((each.vaddr - each.vaddr % _alignment([each]) for each in later), default=float("inf"))

    def rooms(self) -> Iterator[_Room]:
        """The table as it is, and with one and two more entries."""
        segments = [each for each in self.file.segments if each.type != _PT_NULL]
        count = self.file.header.phnum
        yield _Room(count, segments, [])
        for capacity in (count + 1, count + 2):
            if (evicted := self._evict(capacity)) is not None:
                yield _Room(capacity, segments, evicted)
            else:  # the notes are still sections, which is where debuggers look for a build ID
                yield _Room(count, [each for each in segments if each.type != elf.PT_NOTE], [])

    def _evict(self, capacity: int) -> list[_Block] | None:
        start = self.file.header.phoff
        end = start + capacity * elf.SEGMENT.size
        if not any(each.offset <= start and end <= each.offset + each.filesz for each in self.loads):
            return None
        # A segment of notes cannot be torn apart.
        for segment in sorted(self.file.segments, key=lambda each: each.offset):
            if segment.type == elf.PT_NOTE and start < segment.offset < end:
                end = max(end, segment.offset + segment.filesz)
        in_the_way = [each for each in self.file.sections if start < each.offset < end and each.size]
        if not all(map(_is_movable, in_the_way)):
            return None
        return [_block(in_the_way)] if in_the_way else []


class Layout:
    """One way to arrange the file. `lay_out` picks the best."""

    def __init__(self, site: _Site, size: int, room: _Room, in_place: bool, split: bool) -> None:
        self._site, self._size, self._room, self._in_place = site, size, room, in_place
        section = site.section
        highest = max(each.vaddr + each.memsz for each in site.loads)
        self._blocks: dict[_Block, int] = {}  # and how far each is from the section's start
        self._cargo_size = size
        for block in (*site.riders, *room.evicted):
            skew = (block.addr - (section.addr if in_place else 0) - self._cargo_size) % block.alignment
            self._blocks[block] = self._cargo_size + skew
            self._cargo_size += skew + block.size

        # What follows in the file moves by whole pages, as a segment's offset and address must stay congruent.
        self._cut = section.offset + self._cargo_size if in_place else section.offset
        later = [each for each in site.loads if each.offset + each.filesz > site.resume]
        is_pinned = site.tail is not None and not split
        self._shift = 0 if is_pinned else align_up(self._cut - site.resume, _alignment(later))
        self._offset, self._growth = section.offset, 0
        self.address = section.addr
        """The section's new address."""
        if not in_place:
            self._offset = align_up(site.loaded_end + self._shift, _PAGE)
            self.address = align_up(highest, _alignment([site.home])) + self._offset % _alignment([site.home])
            self._growth = align_up(self._offset + self._cargo_size - site.loaded_end - self._shift, _PAGE)
        self._segments = self._arrange_segments(is_pinned)

    @property
    def is_possible(self) -> bool:
        fits = not self._in_place or self.address + self._cargo_size <= self._site.address_limit
        return fits and len(self._segments) <= self._room.capacity

    @property
    def cost(self) -> tuple[int, ...]:
        notes = sum(segment.type == elf.PT_NOTE for segment in self._segments)
        return self._shift + self._growth, not self._in_place, -notes, len(self._segments), self._room.capacity

    def write(self, contents: Chunks, patches: Patches) -> Chunks:
        """The new file. `patches` are the caller's own changes, such as pointers into the section."""
        site, data = self._site, self._site.file.data
        patches = {**patches, **dict(self._references_to_blocks())}
        # The blocks are taken from under the new table, not from what it leaves of them.
        under, copy = Patched(data, patches), Patched(data, {**patches, **dict(self._headers())})
        cargo, end = [*contents], size_of(contents)
        for block, start in self._blocks.items():
            cargo += [bytes(start - end), *under.between(block.offset, block.offset + block.size)]
            end = start + block.size

        chunks = [*copy.between(0, site.section.offset), *(cargo if self._in_place else ())]
        chunks += [bytes(site.resume + self._shift - self._cut), *copy.between(site.resume, site.loaded_end)]
        if not self._in_place:
            before = self._offset - site.loaded_end - self._shift
            chunks += [bytes(before), *cargo, bytes(self._growth - before - self._cargo_size)]
        return [*chunks, *copy.between(site.loaded_end, len(data))]

    def _arrange_segments(self, is_pinned: bool) -> list[elf.Segment]:
        site, home = self._site, self._site.home
        pieces = [home]
        if not is_pinned:
            kept = (self._cut if self._in_place else site.head_end) - home.offset
            pieces = [home._replace(filesz=kept, memsz=kept)] if kept > 0 else []
            if (skip := site.tail) is not None:
                start = (home.offset + skip + self._shift, home.vaddr + skip, home.paddr + skip)
                pieces.append(elf.Segment(*home[:2], *start, max(0, home.filesz - skip), home.memsz - skip, home.align))
        segments = []
        for segment in self._room.segments:
            segments += pieces if segment is home else [self._moved_segment(segment)]
            if segment is site.loads[-1] and not self._in_place:
                place = (self._offset, self.address, self.address, self._cargo_size, self._cargo_size)
                segments.append(elf.Segment(elf.PT_LOAD, _PF_R, *place, home.align))
        table = len(segments) * elf.SEGMENT.size
        return [each._replace(filesz=table, memsz=table) if each.type == _PT_PHDR else each for each in segments]

    def _moved_segment(self, segment: elf.Segment) -> elf.Segment:
        if segment.type != elf.PT_LOAD and segment.filesz and (address := self._in_cargo(segment.vaddr)) is not None:
            return segment._replace(offset=self._offset + address - self.address, vaddr=address, paddr=address)
        return segment._replace(offset=self._moved_offset(segment.offset, is_loaded=True))

    def _moved_section(self, section: elf.Section) -> elf.Section:
        if section == self._site.section:
            return section._replace(addr=self.address, offset=self._offset, size=self._size)
        if _is_loaded(section) and (address := self._in_cargo(section.addr)) is not None:
            return section._replace(addr=address, offset=self._offset + address - self.address)
        return section._replace(offset=self._moved_offset(section.offset, bool(section.flags & elf.SHF_ALLOC)))

    def _moved_offset(self, offset: int, is_loaded: bool) -> int:
        if offset < self._site.resume:
            return min(offset, self._cut)
        return offset + self._shift + (self._growth if offset >= self._site.loaded_end and not is_loaded else 0)

    def _in_cargo(self, address: int) -> int | None:
        """The new address, if this one is in a block that moves."""
        moved = (self.address + at + address - block.addr for block, at in self._blocks.items() if block.holds(address))
        return next(moved, None)

    def _headers(self) -> Iterator[tuple[int, bytes]]:
        file, header = self._site.file, self._site.file.header
        phoff, shoff = self._moved_offset(header.phoff, True), self._moved_offset(header.shoff, False)
        new = header._replace(phoff=phoff, shoff=shoff, phnum=len(self._segments))
        yield 0, elf.HEADER.pack(*new)
        table = b"".join(elf.SEGMENT.pack(*segment) for segment in self._segments)
        yield header.phoff, table.ljust(header.phnum * elf.SEGMENT.size, b"\0")
        yield header.shoff, b"".join(self._moved_section(section).pack() for section in file.sections)

    def _references_to_blocks(self) -> Iterator[tuple[int, bytes]]:
        file = self._site.file
        moved = {each.number for each in file.sections if _is_loaded(each) and self._in_cargo(each.addr) is not None}
        for section in file.sections if moved else ():
            if section.type == _SHT_DYNAMIC:
                for at, (tag, value) in rows(file, section, _DYNAMIC):
                    if tag in _TAGS_OF_MOVABLE and (address := self._in_cargo(value)) is not None:
                        yield at, _DYNAMIC.pack(tag, address)
            elif section.type in (elf.SHT_SYMTAB, elf.SHT_DYNSYM):
                for at, (*fields, number, value, size) in rows(file, section, elf.SYMBOL):
                    if number in moved and (address := self._in_cargo(value)) is not None:
                        yield at, elf.SYMBOL.pack(*fields, number, address, size)


def lay_out(file: elf.Elf, section: elf.Section, size: int) -> Layout:
    """The arrangement that gives the smallest file, once `section` has this size."""
    site = _Site(file, section)
    choices = product(site.rooms(), (True, False), (True, False))
    layouts = [layout for choice in choices if (layout := Layout(site, size, *choice)).is_possible]
    if not layouts:
        raise FormatError(f"section {section.name!r} must grow, and there is no room for another program header")
    return min(layouts, key=lambda layout: layout.cost)


def rows(file: elf.Elf, section: elf.Section, layout: Struct) -> Iterator[tuple[int, tuple[int, ...]]]:
    """The entries of a table, each with its offset in the file."""
    whole = section.size - section.size % layout.size
    offsets = range(section.offset, section.offset + whole, layout.size)
    return zip(offsets, layout.iter_unpack(file.contents(section)[:whole]), strict=False)


class Patched:
    """A file's bytes with changes laid over them. Of two changes that overlap, the earlier wins."""

    def __init__(self, data: memoryview, patches: Patches) -> None:
        self._data, self._patches, self._offsets = data, patches, sorted(patches)

    def between(self, start: int, end: int) -> Iterator[bytes | memoryview]:
        for offset in self._offsets[bisect_left(self._offsets, start) : bisect_left(self._offsets, end)]:
            if offset >= start:
                patch = self._patches[offset][: end - offset]
                yield from (self._data[start:offset], patch)
                start = offset + len(patch)
        yield self._data[start:end]


def _is_loaded(section: elf.Section) -> bool:
    takes_no_room = section.flags & _SHF_TLS and section.type == elf.SHT_NOBITS
    return bool(section.flags & elf.SHF_ALLOC and section.size and not takes_no_room)


def _is_movable(section: elf.Section) -> bool:
    is_read_only = section.flags & (elf.SHF_ALLOC | elf.SHF_WRITE) == elf.SHF_ALLOC
    is_interpreter = (section.name, section.type) == (".interp", elf.SHT_PROGBITS)
    return is_read_only and (section.type in _MOVABLE_TYPES or is_interpreter)


def _block(sections: Sequence[elf.Section]) -> _Block:
    first = min(sections, key=lambda each: each.offset)
    size = max(each.offset + each.size for each in sections) - first.offset
    return _Block(first.offset, first.addr, size, min(_PAGE, max(each.addralign or 1 for each in sections)))


def _alignment(segments: Sequence[elf.Segment]) -> int:
    return max([_PAGE, *(segment.align for segment in segments)])
