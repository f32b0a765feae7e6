"""Resizes one section of a linked program or shared library, so that the file really shrinks or grows.

Code and data keep their addresses. A smaller section leaves a hole: its segment is split in two, and the pages
between the halves leave the file. A section that has outgrown its place moves to a new segment after all the others.

Either takes more program headers. GNU strip puts that table back behind the ELF header wherever it finds it, so the
table must grow where it is. The notes that follow it slide along, and the lookup tables behind those make way and
travel behind the resized section: only headers and `.dynamic` point to them.
"""

from collections.abc import Iterator
from itertools import product

from hipcc_py.bundler.base.binary import Chunks, align_up, size_of
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.patches import Patched, Patches

from . import elf
from .section_site import PAGE, Room, SectionRun, Site, alignment_of, takes_memory

_TAGS_OF_MOVABLE = (4, 5, 6, 0x6FFFFEF5, 0x6FFFFFF0, 0x6FFFFFFC, 0x6FFFFFFE)  # DT_HASH ... DT_VERNEED


class Layout:
    """One way to arrange the file. `lay_out` picks the best."""

    def __init__(self, site: Site, size: int, room: Room, in_place: bool, split: bool) -> None:
        self._site, self._size, self._room, self._in_place = site, size, room, in_place
        section = site.section
        highest = max(each.vaddr + each.memsz for each in site.loads)
        self._blocks: dict[SectionRun, int] = {}  # and how far each is from the section's start
        self._cargo_size = size
        for block in (*site.riders, *room.evicted):
            skew = (block.addr - (section.addr if in_place else 0) - self._cargo_size) % block.alignment
            self._blocks[block] = self._cargo_size + skew
            self._cargo_size += skew + block.size

        # What follows in the file moves by whole pages, as a segment's offset and address must stay congruent.
        self._cut = section.offset + self._cargo_size if in_place else section.offset
        later = [each for each in site.loads if each.offset + each.filesz > site.resume]
        is_pinned = site.tail is not None and not split
        self._shift = 0 if is_pinned else align_up(self._cut - site.resume, alignment_of(later))
        self._offset, self._growth = section.offset, 0
        self.address = section.addr
        """The section's new address."""
        if not in_place:
            self._offset = align_up(site.loaded_end + self._shift, PAGE)
            self.address = align_up(highest, alignment_of([site.home])) + self._offset % alignment_of([site.home])
            self._growth = align_up(self._offset + self._cargo_size - site.loaded_end - self._shift, PAGE)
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
                segments.append(elf.Segment(elf.PT_LOAD, elf.PF_R, *place, home.align))
        table = len(segments) * elf.SEGMENT.size
        return [each._replace(filesz=table, memsz=table) if each.type == elf.PT_PHDR else each for each in segments]

    def _moved_segment(self, segment: elf.Segment) -> elf.Segment:
        if segment.type != elf.PT_LOAD and segment.filesz and (slide := self._slide(segment.vaddr)):
            return segment._replace(
                offset=segment.offset + slide, vaddr=segment.vaddr + slide, paddr=segment.paddr + slide
            )
        if segment.type != elf.PT_LOAD and segment.filesz and (address := self._in_cargo(segment.vaddr)) is not None:
            return segment._replace(offset=self._offset + address - self.address, vaddr=address, paddr=address)
        return segment._replace(offset=self._moved_offset(segment.offset, is_loaded=True))

    def _moved_section(self, section: elf.Section) -> elf.Section:
        if section == self._site.section:
            return section._replace(addr=self.address, offset=self._offset, size=self._size)
        if takes_memory(section) and (slide := self._slide(section.addr)):
            return section._replace(addr=section.addr + slide, offset=section.offset + slide)
        if takes_memory(section) and (address := self._in_cargo(section.addr)) is not None:
            return section._replace(addr=address, offset=self._offset + address - self.address)
        return section._replace(offset=self._moved_offset(section.offset, bool(section.flags & elf.SHF_ALLOC)))

    def _moved_offset(self, offset: int, is_loaded: bool) -> int:
        if offset < self._site.resume:
            return min(offset, self._cut)
        return offset + self._shift + (self._growth if offset >= self._site.loaded_end and not is_loaded else 0)

    def _slide(self, address: int) -> int:
        return self._room.slide if self._room.notes and self._room.notes.holds(address) else 0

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
        if notes := self._room.notes:
            yield notes.offset + self._room.slide, bytes(file.data[notes.offset : notes.offset + notes.size])
        yield header.shoff, b"".join(self._moved_section(section).pack() for section in file.sections)

    def _references_to_blocks(self) -> Iterator[tuple[int, bytes]]:
        file = self._site.file
        loaded = [each for each in file.sections if takes_memory(each)]
        slid = {each.number for each in loaded if self._slide(each.addr)}
        moved = slid | {each.number for each in loaded if self._in_cargo(each.addr) is not None}
        if not moved:
            return
        for section in file.sections:
            if section.type == elf.SHT_DYNAMIC:
                for at, (tag, value) in file.rows_with_offsets(section, elf.DYNAMIC):
                    if tag in _TAGS_OF_MOVABLE and (address := self._in_cargo(value)) is not None:
                        yield at, elf.DYNAMIC.pack(tag, address)
            elif section.type in (elf.SHT_SYMTAB, elf.SHT_DYNSYM):
                for at, (*fields, number, value, size) in file.rows_with_offsets(section, elf.SYMBOL):
                    if number in slid:
                        yield at, elf.SYMBOL.pack(*fields, number, value + self._room.slide, size)
                    elif number in moved and (address := self._in_cargo(value)) is not None:
                        yield at, elf.SYMBOL.pack(*fields, number, address, size)


def lay_out(file: elf.Elf, section: elf.Section, size: int) -> Layout:
    """The arrangement that gives the smallest file, once `section` has this size."""
    site = Site(file, section)
    choices = product(site.rooms(), (True, False), (True, False))
    layouts = [layout for choice in choices if (layout := Layout(site, size, *choice)).is_possible]
    if not layouts:
        raise FormatError(f"section {section.name!r} must grow, and there is no room for another program header")
    return min(layouts, key=lambda layout: layout.cost)
