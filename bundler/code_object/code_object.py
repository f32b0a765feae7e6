"""Reads AMD GPU code objects: ELF shared objects that the runtime loads.

The target is stated twice. COMGR and the loader take it from the header's flags, and the metadata in
`notes.py` repeats it.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from hipcc_py.bundler.base.binary import cut
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.gpu.processors import BY_MACH
from hipcc_py.bundler.gpu.targets import TargetId

from . import version_2
from .notes import Metadata, Note, count_kernels, read_notes, unpack_metadata
from .references import AddressMap

OSABI_AMDGPU_HSA = 64
MAX_NOTES = 100_000  # a link leaves at most one per translation unit
_STT_KERNEL_V2 = 10
_MODES = ("", "", "-", "+")  # from version 4 on, two bits: unsupported, any, off, on

_RSRC1_OFFSET = 48  # of COMPUTE_PGM_RSRC1, in a kernel descriptor


class CodeObject:
    """A lazy view of one code object."""

    def __init__(self, data: memoryview) -> None:
        self.elf = elf.Elf(data)
        if self.elf.header.machine != elf.EM_AMDGPU:
            raise FormatError(f"the ELF file is for machine {self.elf.header.machine}, not for an AMD GPU")

    @property
    def version(self) -> int:
        return self.elf.header.abiversion + 2

    @property
    def mach(self) -> int:
        return self.elf.header.flags & 0xFF

    @property
    def is_empty(self) -> bool:
        """Whether it names no processor, like what lld writes when it is given no input."""
        return not self.mach and not self.target

    @property
    def target(self) -> TargetId | None:
        """What the header says; None if we do not know the processor."""
        if (processor := BY_MACH.get(self.mach)) is None:
            return next(map(version_2.read_target, self._version_2_notes(version_2.NT_AMD_HSA_ISA_VERSION)), None)
        flags = self.elf.header.flags
        if self.version >= 4:
            modes = {"xnack": _MODES[flags >> 8 & 3], "sramecc": _MODES[flags >> 10 & 3]}
        else:  # one bit each, and no "any"
            modes = {"xnack": "-+"[flags >> 8 & 1], "sramecc": "-+"[flags >> 9 & 1]}
        return TargetId(processor.name, **{feature: modes[feature] for feature in processor.features})

    @cached_property
    def notes(self) -> list[Note]:
        areas = [self.elf.contents(section) for section in self.elf.sections if section.type == elf.SHT_NOTE]
        notes = list(islice((note for area in areas for note in read_notes(area)), MAX_NOTES + 1))
        if len(notes) > MAX_NOTES:
            raise FormatError(f"the code object has more notes than the limit of {MAX_NOTES}")
        return notes

    def notes_by_segment(self) -> Iterator[Note]:
        for segment in self.elf.segments_of(elf.PT_NOTE):
            yield from read_notes(cut(self.elf.data, segment.offset, segment.filesz, "a note"))

    def _version_2_notes(self, note_type: int) -> list[memoryview]:
        notes = self.notes if self.version == 2 else []
        return [note.contents for note in notes if (note.owner, note.type) == (version_2.OWNER, note_type)]

    @cached_property
    def metadata(self) -> list[Metadata]:
        """One map per metadata note. Version 2 has none of this kind."""
        return [unpack_metadata(note.contents) for note in self.notes if note.is_metadata]

    @cached_property
    def visible_metadata(self) -> list[Metadata]:
        """The notes that COMGR keeps when it merges them."""
        kept = self.metadata[:1]
        has_printf = any("amdhsa.printf" in note for note in kept)
        for note in self.metadata[1:]:
            mergeable = "amdhsa.kernels" in kept[0] and note.get("amdhsa.version") == kept[0].get("amdhsa.version")
            if mergeable and not (has_printf and "amdhsa.printf" in note):
                kept.append(note)
                has_printf |= "amdhsa.printf" in note
        return kept

    @property
    def has_dropped_notes(self) -> bool:
        return len(self.visible_metadata) < len(self.metadata)

    @property
    def kernels(self) -> list[Metadata]:
        """The metadata of each kernel that the runtime will see."""
        if self.version < 3 and not self.metadata:
            notes = self._version_2_notes(version_2.NT_AMD_HSA_METADATA)
            return [kernel for note in notes for kernel in version_2.read_kernels(note)]
        return [kernel for note in self.visible_metadata for kernel in note.get("amdhsa.kernels", ())]

    @property
    def kernel_count(self) -> int:
        """The same as `len(kernels)`, but quicker: the usual single note need not be unpacked."""
        notes = list(islice(self.notes_by_segment(), 2))
        count = count_kernels(notes[0].contents) if len(notes) == 1 and notes[0].is_metadata else None
        return len(self.kernels) if count is None else count

    @cached_property
    def functions(self) -> dict[str, elf.Symbol]:
        """The symbols of its kernels and device functions, also if it is stripped."""
        symbols = self.elf.symbols or self.elf.symbol_table(elf.SHT_DYNSYM)
        return {each.name: each for each in symbols if each.defined and each.type in (elf.STT_FUNC, _STT_KERNEL_V2)}

    @cached_property
    def addresses(self) -> AddressMap:
        return AddressMap(self.elf)

    @cached_property
    def vgpr_blocks(self) -> dict[str, int]:
        """How many blocks of vector registers each kernel's descriptor reserves."""
        found = {}
        for each in self.elf.symbols or self.elf.symbol_table(elf.SHT_DYNSYM):
            if each.name.endswith(".kd") and 0 < each.shndx < len(self.elf.sections):
                section = self.elf.sections[each.shndx]
                if rsrc1 := self.elf.contents(section)[each.value - section.addr + _RSRC1_OFFSET :]:
                    found[each.name.removesuffix(".kd")] = (rsrc1[0] & 63) + 1
        return found

    @cached_property
    def exported(self) -> set[str]:
        """The symbols that the loader can look up. It reads `.symtab`, and skips local ones."""
        return {symbol.name for symbol in self.elf.symbols if symbol.defined and symbol.bind != elf.STB_LOCAL}

    @property
    def undefined(self) -> list[str]:
        """The symbols that the loader will look for in vain.

        It skips one that has no type and no relocation, such as those that debug information leaves for LDS.
        """
        missing = [each for each in self.elf.symbols if each.name and not each.defined and each.bind == elf.STB_GLOBAL]
        if not missing:
            return []
        tables = [each for each in self.elf.sections if each.type == elf.SHT_RELA and each.flags & elf.SHF_ALLOC]
        used = {relocation.symbol for table in tables for relocation in self.elf.relocations(table)}
        dynamic = self.elf.symbol_table(elf.SHT_DYNSYM) if used else []
        relocated = {symbol.name for number, symbol in enumerate(dynamic) if number in used}
        return [symbol.name for symbol in missing if symbol.type or symbol.name in relocated]

    @property
    def provided(self) -> set[str]:
        """The names of the kernels and variables that the host can ask for."""
        if self.version < 3:
            return self.exported
        variables = {symbol.name for symbol in self.elf.symbols if symbol.type != elf.STT_FUNC} & self.exported
        return variables | {kernel[".name"] for kernel in self.kernels if kernel[".symbol"] in self.exported}
