"""Finds what surrounds a section of a linked file: how far it may grow, and what can make way. See `resizing.py`."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from hipcc_py.bundler.base.binary import align_up
from hipcc_py.bundler.base.errors import FormatError

from . import elf

PAGE = 4096
_GNU_TABLES = (0x6FFFFFF6, 0x6FFFFFFD, 0x6FFFFFFE, 0x6FFFFFFF)  # hash, and symbol versions
_MOVABLE_TYPES = (elf.SHT_NOTE, elf.SHT_DYNSYM, elf.SHT_STRTAB, elf.SHT_HASH, *_GNU_TABLES)
_MAX_ALIGNMENT, _MAX_ADDRESS = 1 << 30, 1 << 60


class SectionRun(NamedTuple):
    """Neighbouring sections that move as one."""

    offset: int
    addr: int
    size: int
    alignment: int

    def holds(self, address: int) -> bool:
        return self.addr <= address < self.addr + self.size


class Room(NamedTuple):
    """A program header table of some capacity, and what it costs."""

    capacity: int
    segments: list[elf.Segment]
    evicted: list[SectionRun]
    notes: SectionRun | None = None  # these only slide along, by `slide` bytes
    slide: int = 0


class Site:
    """The section where it stands, and its neighbours."""

    def __init__(self, file: elf.Elf, section: elf.Section) -> None:
        self.file, self.section = file, section
        self.loads = [segment for segment in file.segments if segment.type == elf.PT_LOAD]
        self.home = self._home()
        loaded = [each for each in file.sections if takes_memory(each) and each != section]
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
            if each.holds(section):
                return each
        raise FormatError(f"section {section.name!r} is in no loaded segment")

    @property
    def address_limit(self) -> float:
        """How far the section may reach where it is."""
        if self.tail is not None:
            return self.home.vaddr + self.tail
        later = [each for each in self.loads if each.vaddr > self.section.addr]
        return min((each.vaddr - each.vaddr % alignment_of([each]) for each in later), default=float("inf"))

    def rooms(self) -> Iterator[Room]:
        """The table as it is, and with one and two more entries."""
        segments = [each for each in self.file.segments if each.type != elf.PT_NULL]
        count = self.file.header.phnum
        yield Room(count, segments, [])
        for capacity in (count + 1, count + 2):
            if room := self._slide(capacity, segments):
                yield room
            elif (evicted := self._evict(capacity)) is not None:
                yield Room(capacity, segments, evicted)
            else:  # the notes are still sections, which is where debuggers look for a build ID
                yield Room(count, [each for each in segments if each.type != elf.PT_NOTE], [])

    def _slide(self, capacity: int, segments: list[elf.Segment]) -> Room | None:
        """Keep the notes behind the table. Anywhere else, `objcopy --only-keep-debug` pads its file out to them."""
        start = self.file.header.phoff
        end = start + capacity * elf.SEGMENT.size
        later = sorted(
            (each for each in self.file.sections if each.offset > start and each.size), key=lambda s: s.offset
        )
        head = list(takewhile(lambda each: _is_movable(each) and each.type in (elf.SHT_NOTE, elf.SHT_PROGBITS), later))
        notes = _block(head) if head else None
        slide = align_up(max(0, end - notes.offset), notes.alignment) if notes else 0
        # patchelf 0.18 adds headers, and clears their way only as far as sections are listed in file order.
        spare = (2 + sum(each.type == elf.SHT_NOTE for each in self.file.sections)) * elf.SEGMENT.size
        end = max(end + spare, notes.offset + slide + notes.size if notes else 0)
        in_the_way = [each for each in later[len(head) :] if each.offset < end]
        is_loaded = any(each.offset <= start and end <= each.offset + each.filesz for each in self.loads)
        if not is_loaded or not all(_is_movable(each) and each.type != elf.SHT_NOTE for each in in_the_way):
            return None
        return Room(capacity, segments, [_block(in_the_way)] if in_the_way else [], notes, slide)

    def _evict(self, capacity: int) -> list[SectionRun] | None:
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


def takes_memory(section: elf.Section) -> bool:
    takes_no_room = section.flags & elf.SHF_TLS and section.type == elf.SHT_NOBITS
    return bool(section.flags & elf.SHF_ALLOC and section.size and not takes_no_room)


def alignment_of(segments: Sequence[elf.Segment]) -> int:
    return max([PAGE, *(segment.align for segment in segments)])


def _is_movable(section: elf.Section) -> bool:
    is_read_only = section.flags & (elf.SHF_ALLOC | elf.SHF_WRITE) == elf.SHF_ALLOC
    is_interpreter = (section.name, section.type) == (".interp", elf.SHT_PROGBITS)
    return is_read_only and (section.type in _MOVABLE_TYPES or is_interpreter)


def _block(sections: Sequence[elf.Section]) -> SectionRun:
    first = min(sections, key=lambda each: each.offset)
    size = max(each.offset + each.size for each in sections) - first.offset
    return SectionRun(first.offset, first.addr, size, min(PAGE, max(each.addralign or 1 for each in sections)))
