"""AMD GPU code objects: ELF shared objects that the runtime loads.

The target is stated twice. COMGR and the loader take it from the header's flags; the metadata, a MessagePack
map in a note, repeats it and lists the kernels. A linker leaves one note per input, and COMGR silently drops
some of those with all their kernels, so we always merge them into one.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice
from struct import Struct
from typing import Any, NamedTuple

from . import code_object_v2, elf
from .binary import align_up, cut, unpack
from .errors import FormatError, printable
from .processors import BY_MACH
from .targets import TargetId

OSABI_AMDGPU_HSA = 64
NT_AMDGPU_METADATA = 32
MAX_NOTES = 100_000  # a link leaves at most one per translation unit
_OWNER = b"AMDGPU\0"
_NOTE = Struct("<III")
_STT_KERNEL_V2 = 10
# MessagePack: a small map, its first key, and the length of a list in one of its three forms.
_KERNEL_LIST = re.compile(rb"[\x81-\x8f]\xaeamdhsa\.kernels(?:([\x90-\x9f])|\xdc(..)|\xdd(....))", re.DOTALL)
_MODES = ("", "", "-", "+")  # from version 4 on, two bits: unsupported, any, off, on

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
            return next(
                map(code_object_v2.read_target, self._version_2_notes(code_object_v2.NT_AMD_HSA_ISA_VERSION)), None
            )
        flags = self.elf.header.flags
        if self.version >= 4:
            modes = {"xnack": _MODES[flags >> 8 & 3], "sramecc": _MODES[flags >> 10 & 3]}
        else:  # one bit each, and no "any"
            modes = {"xnack": "-+"[flags >> 8 & 1], "sramecc": "-+"[flags >> 9 & 1]}
        return TargetId(processor.name, **{feature: modes[feature] for feature in processor.features})

    @cached_property
    def notes(self) -> list[Note]:
        areas = [self.elf.contents(section) for section in self.elf.sections if section.type == elf.SHT_NOTE]
        notes = list(islice((note for area in areas for note in _read_notes(area)), MAX_NOTES + 1))
        if len(notes) > MAX_NOTES:
            raise FormatError(f"the code object has more notes than the limit of {MAX_NOTES}")
        return notes

    def _version_2_notes(self, note_type: int) -> list[memoryview]:
        notes = self.notes if self.version == 2 else []
        return [note.contents for note in notes if (note.owner, note.type) == (code_object_v2.OWNER, note_type)]

    @cached_property
    def metadata(self) -> list[Metadata]:
        """One map per metadata note. Version 2 has none of this kind."""
        return [_unpack_metadata(note.contents) for note in self.notes if note.is_metadata]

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
            notes = self._version_2_notes(code_object_v2.NT_AMD_HSA_METADATA)
            return [kernel for note in notes for kernel in code_object_v2.read_kernels(note)]
        return [kernel for note in self.visible_metadata for kernel in note.get("amdhsa.kernels", ())]

    @property
    def kernel_count(self) -> int:
        """As `len(kernels)`, but for the usual single note, which opens with the list, with nothing unpacked."""
        areas = [cut(self.elf.data, each.offset, each.filesz, "a note") for each in self.elf.segments_of(elf.PT_NOTE)]
        notes = list(islice((note for area in areas for note in _read_notes(area)), 2))
        if len(notes) == 1 and notes[0].is_metadata and (match := _KERNEL_LIST.match(notes[0].contents)):
            return int.from_bytes(match[2] or match[3], "big") if match[1] is None else match[1][0] & 15
        return len(self.kernels)

    @cached_property
    def functions(self) -> dict[str, elf.Symbol]:
        """The symbols of its kernels and device functions, also if it is stripped."""
        symbols = self.elf.symbols or self.elf.symbol_table(elf.SHT_DYNSYM)
        return {each.name: each for each in symbols if each.defined and each.type in (elf.STT_FUNC, _STT_KERNEL_V2)}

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
        tables = [each for each in self.elf.sections if each.type == elf.SHT_RELA and each.flags & elf.SHF_ALLOC]
        used = {relocation.symbol for table in tables for relocation in self.elf.relocations(table)} if missing else ()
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


def _read_notes(area: memoryview) -> Iterator[Note]:
    offset = 0
    while offset < len(area):
        owner_size, size, note_type = unpack(_NOTE, area, offset, "a note's header")
        owner = bytes(cut(area, offset + _NOTE.size, owner_size, "a note's owner"))
        offset += _NOTE.size + align_up(owner_size, 4)
        yield Note(owner, note_type, cut(area, offset, size, "a note"))
        offset += align_up(size, 4)


def _unpack_metadata(packed: memoryview) -> Metadata:
    import msgpack

    try:
        metadata = msgpack.unpackb(packed, unicode_errors="surrogateescape")
    except (ValueError, TypeError, MemoryError) as error:  # msgpack makes room for a list before it reads it
        cause = printable(str(error)) or "it is nested too deeply"
        raise FormatError(f"the metadata note is damaged ({cause})") from None
    if not isinstance(metadata, dict) or not _is_well_formed(metadata):
        raise FormatError("the metadata note is damaged (it is not a map with a list of named kernels)")
    return metadata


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
    import msgpack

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


def with_one_note(code: CodeObject) -> memoryview:
    """The code object with its metadata notes merged, in place: one note is always shorter than several."""
    if sum(note.is_metadata for note in code.notes) < 2:
        return code.elf.data
    file = code.elf
    sections = [section for section in file.sections if section.type == elf.SHT_NOTE]
    holders = [each for each in sections if any(note.is_metadata for note in _read_notes(file.contents(each)))]
    others = [note for note in _read_notes(file.contents(holders[0])) if not note.is_metadata]
    packed = b"".join(note.pack() for note in (metadata_note(merge_metadata(code.metadata)), *others))
    section = holders[0]
    if len(holders) > 1 or len(packed) > section.size:
        raise FormatError("the metadata notes cannot be merged in place")

    image = bytearray(file.data)
    image[section.offset : section.offset + section.size] = packed.ljust(section.size, b"\0")
    row = file.header.shoff + section.number * elf.SECTION.size
    image[row : row + elf.SECTION.size] = section._replace(size=len(packed)).pack()
    freed, end = section.size - len(packed), section.offset + section.size
    for number, segment in enumerate(file.segments):
        if segment.type == elf.PT_NOTE and segment.offset + segment.filesz == end and segment.memsz >= freed:
            shrunk = segment._replace(filesz=max(0, segment.filesz - freed), memsz=segment.memsz - freed)
            elf.SEGMENT.pack_into(image, file.header.phoff + number * elf.SEGMENT.size, *shrunk)
    return memoryview(image)
