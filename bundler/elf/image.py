"""Reads a linked program or library as the dynamic loader sees it: by address, with no need of section headers.

A pointer in such a file is stored in place, or as the addend of a dynamic relocation, or both:

| linked as                      | in place | addend                            |
|--------------------------------|----------|-----------------------------------|
| not PIE, RELR, `-z rel`        | yes      |                                   |
| PIE or library, by GNU ld      | yes      | yes                               |
| PIE or library, by lld         | 0        | yes                               |
| library, to an exported symbol | 0        | an offset from the symbol's value |
"""

from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import takewhile
from struct import Struct
from typing import NamedTuple

from hipcc_py.bundler.base.address_space import AddressSpace
from hipcc_py.bundler.base.binary import cut, unpack
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.limits import MAX_LOADS, Tally

from . import elf
from .packed_relocations import read_packed

DT_NEEDED, DT_PLTRELSZ, DT_STRTAB, DT_SYMTAB, DT_RELA, DT_RELASZ = 1, 2, 5, 6, 7, 8
DT_REL, DT_RELSZ, DT_PLTREL, DT_JMPREL, DT_INIT_ARRAY, DT_INIT_ARRAYSZ, DT_FLAGS_1 = 17, 18, 20, 23, 25, 27, 0x6FFFFFFB
WORD = Struct("<Q")
_REL = Struct("<QII")
_ADDEND_FIELD = 16
_SMALLEST_PAGE = 4096
_DT_NULL = 0
_DT_ANDROID_REL, _DT_ANDROID_RELA = 0x6000000F, 0x60000011  # the next tag has the size of each


class Pointer(NamedTuple):
    address: int | None  # where it leads; None if that is in another library
    offset: int  # in the file, of the pointer itself
    addend_offset: int | None = None  # in the file, of the addend of the relocation that sets it, if any
    symbol: str = ""  # what the relocation is against; "" if it is relative


class Image(AddressSpace):
    def __init__(self, file: elf.Elf) -> None:
        super().__init__(file.data)
        self.elf = file
        self.loads = file.segments_of(elf.PT_LOAD)
        if len(self.loads) > MAX_LOADS:
            raise FormatError(f"it has {len(self.loads)} segments to load; the limit is {MAX_LOADS}")

    def offset_of(self, address: int) -> int | None:
        for segment in self.loads:
            if 0 <= address - segment.vaddr < segment.filesz:
                offset = segment.offset + address - segment.vaddr
                return offset if offset < len(self.data) else None
        return None

    @cached_property
    def dynamic(self) -> list[tuple[int, int]]:
        """The tags and values of the dynamic segment."""
        if not (segments := self.elf.segments_of(elf.PT_DYNAMIC)):
            return []
        size = segments[0].filesz - segments[0].filesz % elf.DYNAMIC.size
        rows = elf.DYNAMIC.iter_unpack(cut(self.data, segments[0].offset, size, "the dynamic segment"))
        return list(takewhile(lambda row: row[0] != _DT_NULL, rows))

    @cached_property
    def tags(self) -> dict[int, int]:
        return dict(self.dynamic)

    @cached_property
    def needed(self) -> list[str]:
        """The libraries that it names."""
        names = [self.string_at(self.tags.get(DT_STRTAB, 0) + name) for tag, name in self.dynamic if tag == DT_NEEDED]
        Tally("the libraries' names", len(self.data)).add(sum(map(len, names)))
        return names

    @property
    def has_packed_addends(self) -> bool:
        """Then no pointer can be changed in place."""
        return _DT_ANDROID_RELA in self.tags

    def pointers(self, addresses: Collection[int]) -> dict[int, Pointer]:
        """The pointers stored at these addresses, as the loader would leave them. One pass over the relocations."""
        found = {}
        for address in addresses:
            if (offset := self.offset_of(address)) is not None:
                found[address] = Pointer(unpack(WORD, self.data, offset, "a pointer")[0], offset)
        if not found:
            return {}
        for row, fields in self._relocations():
            if fields[0] in found and fields[1]:
                address, _, number, *addend = fields
                name, base = self._symbol(number) if number else ("", 0)
                in_place, offset, *_ = found[address]
                target = None if base is None else base + (addend[0] if addend else in_place or 0)
                found[address] = Pointer(target, offset, row + _ADDEND_FIELD if row and addend else None, name)
        return found

    def imports(self, prefix: str) -> dict[int, str]:
        """These are slots of the GOT, mostly."""
        slots = {row[0]: row[2] for _, row in self._relocations() if row[2]}
        start, strings = prefix.encode(), self.tags.get(DT_STRTAB, 0)
        wanted = {
            number: self._symbol(number)[0]
            for number in set(slots.values())
            if self.at(strings + self._symbol_row(number)[0], len(start)) == start
        }
        return {address: wanted[number] for address, number in slots.items() if number in wanted}

    def _relocations(self) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Each with its offset in the file, or with 0 if it is packed."""
        plt_layout = _REL if self.tags.get(DT_PLTREL) == DT_REL else elf.RELOCATION
        tables = ((DT_RELA, DT_RELASZ, elf.RELOCATION), (DT_REL, DT_RELSZ, _REL), (DT_JMPREL, DT_PLTRELSZ, plt_layout))
        for tag, size_tag, layout in tables:
            if tag in self.tags and (start := self.offset_of(self.tags[tag])) is not None:
                size = self.tags.get(size_tag, 0) // layout.size * layout.size
                rows = layout.iter_unpack(cut(self.data, start, size, "the dynamic relocations"))
                yield from zip(range(start, start + size, layout.size), rows, strict=True)
        for tag, field_count in ((_DT_ANDROID_RELA, 4), (_DT_ANDROID_REL, 3)):
            if tag in self.tags:
                table = self.at(self.tags[tag], self.tags.get(tag + 1, 0))
                yield from ((0, row[:field_count]) for row in read_packed(table, len(self.data) // WORD.size))

    def _symbol_row(self, number: int) -> tuple[int, ...]:
        row = self.at(self.tags.get(DT_SYMTAB, 0) + number * elf.SYMBOL.size, elf.SYMBOL.size)
        return unpack(elf.SYMBOL, row, 0, "a dynamic symbol")

    def _symbol(self, number: int) -> tuple[str, int | None]:
        name, _, _, shndx, value, _ = self._symbol_row(number)
        return self.string_at(self.tags.get(DT_STRTAB, 0) + name), None if shndx == elf.SHN_UNDEF else value


def loader_refusal(image: Image) -> str | None:
    """Why the system's loader would not map the file."""
    for each in image.loads:
        if (each.vaddr - each.offset) % _SMALLEST_PAGE:
            return f"the segment at {each.vaddr:#x} has an offset that does not agree with its address"
        if each.filesz > each.memsz:
            return f"the segment at {each.vaddr:#x} is larger in the file than in memory"
    if not image.loads:
        return "it has no segment to load"
    if (image.elf.header.phentsize, image.elf.header.version) != (elf.SEGMENT.size, 1):
        return "its ELF header has a wrong version, or a wrong size for program headers"
    return None
