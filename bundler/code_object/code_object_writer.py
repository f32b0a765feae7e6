"""Changes what a code object says about itself: its header, its metadata note and its symbol table.

The loaded image never moves. What outgrows its place goes to the end of the file, where COMGR and the loader
find it through the section and program headers, and the section table stays last: the runtime takes its end for
the file's.
"""

from hipcc_py.bundler.base.binary import align_up, encode
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE, TargetId

from .code_object import OSABI_AMDGPU_HSA, CodeObject
from .notes import Metadata, merge_metadata, metadata_note, read_notes

METADATA_VERSIONS = {3: [1, 0], 4: [1, 1], 5: [1, 2], 6: [1, 2]}  # by code object version
_MODE_BITS = {"": 1, "-": 2, "+": 3}
_FEATURE_SHIFTS = {"xnack": 8, "sramecc": 10}
_GENERIC_VERSION = 1 << 24


def with_header(code: CodeObject, target: TargetId, version: int) -> CodeObject:
    """The code object under a header, of version 4 or later, that names this target."""
    processor = PROCESSORS[target.processor]
    if processor.mach == code.mach:  # keep what we do not know, such as a later generic version
        flags = code.elf.header.flags
    else:
        flags = processor.mach | (_GENERIC_VERSION if processor.members else 0)
    for feature in processor.features:
        shift = _FEATURE_SHIFTS[feature]
        flags = flags & ~(3 << shift) | _MODE_BITS[getattr(target, feature)] << shift
    header = code.elf.header._replace(osabi=OSABI_AMDGPU_HSA, abiversion=version - 2, flags=flags)
    return CodeObject(memoryview(elf.HEADER.pack(*header) + code.elf.data[elf.HEADER.size :]))


def with_agreeing_note(code: CodeObject) -> CodeObject:
    """The code object with one metadata note, which holds all that its notes did and agrees with the header."""
    metadata = merge_metadata(code.metadata)
    metadata.setdefault("amdhsa.version", METADATA_VERSIONS.get(code.version, METADATA_VERSIONS[6]))
    if code.target and (code.version >= 4 or "amdhsa.target" in metadata):
        metadata["amdhsa.target"] = f"{GPU_TRIPLE}--{code.target}"
    return with_metadata(code, dict(sorted(metadata.items(), key=lambda item: str(item[0]))))


def with_metadata(code: CodeObject, metadata: Metadata) -> CodeObject:
    """The code object with this as its only metadata note. Notes of other kinds are kept."""
    image = _Draft(code.elf)
    packed = b"".join(each.pack() for each in (metadata_note(metadata), *(n for n in code.notes if not n.is_metadata)))
    old = [section for section in code.elf.sections if section.type == elf.SHT_NOTE]
    for section in old:
        image.data[section.offset : section.offset + section.size] = bytes(section.size)
        image.sections[section.number] = section._replace(size=0)
    if old and len(packed) <= old[0].size:
        note = old[0]._replace(size=len(packed))
        image.data[note.offset : note.offset + note.size] = packed
        image.sections[note.number] = note
    else:
        note = image.append(".note", elf.SHT_NOTE, packed, 4, number=old[0].number if old else None)
    for number, segment in enumerate(code.elf.segments):
        if segment.type == elf.PT_NOTE:  # COMGR reads every such segment, so only the first may hold the notes
            size, packed = len(packed), b""
            new = elf.Segment(*segment[:2], note.offset, note.addr, note.addr, size, size if note.addr else 0, 4)
            elf.SEGMENT.pack_into(image.data, code.elf.header.phoff + number * elf.SEGMENT.size, *new)
    return image.finish()


def with_symbol_table(code: CodeObject) -> CodeObject:
    """A stripped code object with `.symtab` made anew from `.dynsym`, which has all that the loader looks up."""
    file = code.elf
    dynamic = next((section for section in file.sections if section.type == elf.SHT_DYNSYM), None)
    if dynamic is None:
        raise FormatError("the code object has no dynamic symbols either")
    image = _Draft(file)

    def place(name: str) -> int | None:
        return section.number if (section := file.section(name)) else None

    names = bytes(file.contents(file.section_at(dynamic.link)))
    shared = place(".strtab") == file.header.shstrndx
    strings = image.append(".strtab", elf.SHT_STRTAB, names, 1, None if shared else place(".strtab"))
    table = image.append(".symtab", elf.SHT_SYMTAB, bytes(file.contents(dynamic)), 8, place(".symtab"))
    image.sections[table.number] = table._replace(link=strings.number, info=dynamic.info, entsize=elf.SYMBOL.size)
    return image.finish()


class _Draft:
    """A copy of an ELF file to which sections can be added."""

    def __init__(self, file: elf.Elf) -> None:
        if not 0 < file.header.shstrndx < len(file.sections) < elf.SHN_LORESERVE - 3:
            raise FormatError("the code object's section table is missing or too long")
        self._header, self.sections = file.header, list(file.sections)
        self._names = bytearray(file.contents(self.sections[file.header.shstrndx]))
        table_is_last = file.header.shoff + len(self.sections) * elf.SECTION.size == len(file.data)
        ends = [each.offset + len(file.contents(each)) for each in self.sections if each.type != elf.SHT_NOBITS]
        end = max(file.header.shoff, file.header.phoff + len(file.segments) * elf.SEGMENT.size, *ends)
        self.data = bytearray(file.data[:end] if table_is_last else file.data)

    def append(self, name: str, kind: int, contents: bytes, alignment: int, number: int | None) -> elf.Section:
        """Put contents at the end of the file, as the section of this number or as a new one."""
        if number is None:
            number = len(self.sections)
            self.sections.append(elf.Section(name, number, len(self._names), *[0] * 9))
            self._names += encode(name) + b"\0"
        self._pad(alignment)
        fields = (self.sections[number].name_offset, kind, 0, 0, len(self.data), len(contents), 0, 0, alignment, 0)
        self.sections[number] = elf.Section(name, number, *fields)
        self.data += contents
        return self.sections[number]

    def finish(self) -> CodeObject:
        names = self.sections[self._header.shstrndx]
        if len(self._names) > names.size:
            self.append(names.name, elf.SHT_STRTAB, bytes(self._names), 1, names.number)
        self._pad(8)
        elf.HEADER.pack_into(self.data, 0, *self._header._replace(shoff=len(self.data), shnum=len(self.sections)))
        return CodeObject(memoryview(self.data + b"".join(section.pack() for section in self.sections)))

    def _pad(self, alignment: int) -> None:
        self.data += bytes(align_up(len(self.data), alignment) - len(self.data))


def with_one_note(code: CodeObject) -> memoryview:
    """The code object with its metadata notes merged, in place: one note is always shorter than several."""
    if sum(note.is_metadata for note in code.notes) < 2:
        return code.elf.data
    file = code.elf
    sections = [section for section in file.sections if section.type == elf.SHT_NOTE]
    holders = [each for each in sections if any(note.is_metadata for note in read_notes(file.contents(each)))]
    others = [note for note in read_notes(file.contents(holders[0])) if not note.is_metadata]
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
