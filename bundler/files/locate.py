"""Finding the device code in any file.

    for binary in binaries(path):                  # a folder, wheel or archive gives several
        for place in binary.places():              # each bundle, or what stands for one
            for entry in place.device_entries():   # each target
                CodeObject(entry.payload)

Nothing is copied but the one compressed bundle in hand, and mapped pages are given back along the way,
so memory does not grow with the file.
"""

from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Literal, NamedTuple

from hipcc_py.bundler.base.binary import map_file, release_pages, skip_zeros, starts_with
from hipcc_py.bundler.base.errors import Error, FormatError, NewerFormat
from hipcc_py.bundler.base.limits import MAX_NAME_SIZE, Allowance, Tally
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import DT_FLAGS_1, Image
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE, is_gpu_triple
from hipcc_py.bundler.host import in_bitcode
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC, Wrapper, read_wrappers
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.module_target import read_target
from hipcc_py.bundler.offload import bundle, offload_binary, section_bundle, text_bundle
from hipcc_py.bundler.offload.bundle import DEVICE_KINDS, FAT_BINARY_ALIGNMENT, Bundle, Entry

from . import containers

Form = Literal["binary", "sections", "offload-binary", "text", "bare", "kpack"]
PayloadKind = Literal["code-object", "bitcode", "spirv", "empty", "other"]

_DF_1_PIE = 0x08000000
_LARGE_ENTRY = 8 << 20  # the pages of smaller ones are given back with their bundle


class Place(NamedTuple):
    """One bundle in a file, or what stands for one."""

    form: Form
    offset: int  # in the file
    bundle: Bundle  # with no entries if it is damaged, or kept in a kpack file
    is_final: bool = False  # whether the runtime is handed it as it is, with no link to come
    wrappers: tuple[Wrapper, ...] = ()  # those that point here
    damage: str = ""  # why it cannot be read
    is_newer: bool = False  # that is only because its format is newer than we know

    def device_entries(self) -> Iterator[Entry]:
        for entry in self.bundle.entries:
            if entry.kind != "host":
                yield entry
                if len(entry.payload) > _LARGE_ENTRY:
                    release_pages(entry.payload)


def payload_kind(payload: memoryview) -> PayloadKind:
    if elf.is_elf(payload) and payload[18:20] == elf.EM_AMDGPU.to_bytes(2, "little"):
        return "code-object"
    if bitcode.is_bitcode(payload):
        return "bitcode"
    if starts_with(payload, containers.SPIRV_MAGIC):
        return "spirv"
    return "other" if payload else "empty"


def binaries(path: str) -> Iterator["Binary"]:
    """Each file at or under `path` that may hold device code."""
    for file in containers.walk(path):
        yield Binary(file.data, file.name, file.parts, file.error, file.allowance)


def open_binary(path: str) -> "Binary":
    """One file that is no container."""
    return Binary(map_file(path), path)


class Binary:
    """A lazy view of a program, library, object, bundle or code object."""

    def __init__(
        self,
        data: memoryview,
        name: str,
        parts: tuple[str, ...] = (),
        error: Error | None = None,
        allowance: Allowance | None = None,
    ) -> None:
        self._allowance = allowance or Allowance()
        self._allowance_at: dict[int, Allowance] = {}  # as it stood before the bundle at each offset
        self.data, self.name, self.parts = data, name, parts or (name,)
        self.error = error
        """Why the file, or the container that this stands for, could not be read. `places` raises it."""

    @cached_property
    def host(self) -> elf.Elf | None:
        is_host = elf.is_elf(self.data) and payload_kind(self.data) != "code-object"
        return elf.Elf(self.data) if is_host else None

    @cached_property
    def image(self) -> Image | None:
        """The loader's view, if the file is a linked program or library."""
        return Image(self.host) if self.host and self.host.header.type in (elf.ET_EXEC, elf.ET_DYN) else None

    @cached_property
    def wrappers(self) -> list[Wrapper]:
        return read_wrappers(self.image) if self.image else []

    @property
    def kind(self) -> str:
        if self.image:
            file = self.image.elf
            is_pie = self.image.tags.get(DT_FLAGS_1, 0) & _DF_1_PIE or file.segments_of(elf.PT_INTERP)
            return "executable" if is_pie or file.header.type == elf.ET_EXEC else "shared-library"
        if self.host:
            return "object"
        kind = payload_kind(self.data)
        if kind == "other":
            return "unknown" if starts_with(self.data, elf.MAGIC) else "bundle"
        return kind

    def places(self) -> Iterator[Place]:
        """Every bundle, in file order. A damaged one is among them; damage to the file itself is a FormatError."""
        if self.error:
            raise self.error
        tally = Tally("the bundles", len(self.data))
        for place in self._host_places(self.host) if self.host else self._bare_places():
            tally.add(place.bundle.size if place.is_final else 0)
            if any(len(entry.id) > MAX_NAME_SIZE for entry in place.bundle.entries):
                raise FormatError(f"a bundle entry's ID is longer than the limit of {MAX_NAME_SIZE} bytes")
            # SYCL, CUDA and OpenMP keep code for other makers' devices in the same kinds of section.
            is_shared_form = place.form in ("sections", "offload-binary") and not place.damage
            if not is_shared_form or any(e.kind in DEVICE_KINDS or "amd" in e.id for e in place.device_entries()):
                yield place
            release_pages(self.data)

    def _host_places(self, file: elf.Elf) -> Iterator[Place]:
        file.require_whole()
        areas = [each for each in file.sections if each.name == FAT_BINARY_SECTION and len(file.contents(each))]
        yield from self._fat_binaries([range(each.offset, each.offset + each.size) for each in areas])
        if named := section_bundle.entry_sections(file):
            yield Place("sections", named[0].offset, _loose(section_bundle.read_entries(file)))
        for section in file.sections:
            if section.name == offload_binary.SECTION and len(file.contents(section)):
                yield _offload_binaries(file.contents(section), section.offset)

    def _fat_binaries(self, areas: list[range]) -> Iterator[Place]:
        """What the sections hold, and whatever else a wrapper leads to."""
        pointed: dict[int, list[Wrapper]] = {}
        for wrapper in self.wrappers:
            if wrapper.bundle_offset is not None:
                pointed.setdefault(wrapper.bundle_offset, []).append(wrapper)
        starts = sorted(pointed)
        for area in areas:
            data, offset = self.data[: area.stop], area.start
            while (offset := skip_zeros(data, offset)) < area.stop:
                wrappers = tuple(pointed.pop(offset, ()))
                place = self._fat_binary(data, offset, wrappers)
                if wrappers or not starts or not place.damage:  # bytes that nothing points to do no harm
                    yield place
                if not place.damage:
                    offset += place.bundle.size
                elif starts:
                    following = bisect_right(starts, offset)
                    offset = starts[following] if following < len(starts) else area.stop
                else:
                    offset = _next_bundle(data, offset)
        for offset, others in sorted(pointed.items()):
            yield self._fat_binary(self.data, offset, tuple(others))

    def _fat_binary(self, data: memoryview, offset: int, wrappers: tuple[Wrapper, ...]) -> Place:
        if any(wrapper.magic == KPACK_MAGIC for wrapper in wrappers):
            return Place("kpack", offset, Bundle([], 1, 0), True, wrappers)
        try:
            if wrappers and payload_kind(data[offset:]) == "code-object":
                file = elf.Elf(data[offset:])  # the runtime takes the section table to come last
                size = file.header.shoff + len(file.sections) * elf.SECTION.size
                return _bare_code_object(data[offset : offset + size], offset)._replace(wrappers=wrappers)
            return Place("binary", offset, bundle.read_bundle(data[offset:], self._charged_at(offset)), True, wrappers)
        except FormatError as error:
            return _unread("binary", "the bundle", offset, error)._replace(is_final=True, wrappers=wrappers)

    def _charged_at(self, offset: int) -> Allowance:
        """A bundle is paid for once, however often it is read."""
        if offset in self._allowance_at:
            return self._allowance_at[offset].copy()
        self._allowance_at[offset] = self._allowance.copy()
        return self._allowance

    def _bare_places(self) -> Iterator[Place]:
        data, kind = self.data, payload_kind(self.data)
        if bundle.is_bundle(data):
            for place in self._fat_binaries([range(len(data))]):
                # A host part, or bitcode, makes it an object that is still to be linked.
                entries = place.bundle.entries
                linkable = any(e.payload if e.kind == "host" else bitcode.is_bitcode(e.payload) for e in entries)
                yield place._replace(is_final=not linkable)
        elif text_bundle.is_text_bundle(data):
            yield Place("text", 0, _loose(text_bundle.read_text_bundle(data)))
        elif starts_with(data, offload_binary.MAGIC):
            yield _offload_binaries(data, 0)
        elif kind == "code-object":
            yield _bare_code_object(data, 0)
        elif kind == "spirv":
            yield Place("bare", 0, _loose([Entry("hip-spirv64-amd-amdhsa--amdgcnspirv", data)]), is_final=True)
        elif kind == "bitcode":
            yield from self._bitcode_places()
        elif starts_with(data, elf.MAGIC) and len(data) < elf.HEADER.size:
            raise FormatError("the ELF header is cut off")

    def _bitcode_places(self) -> Iterator[Place]:
        module = bitcode.read_module(self.data)
        if is_gpu_triple(module.triple):
            target = read_target(self.data) or ""
            yield Place("bare", 0, _loose([Entry(f"hip-{GPU_TRIPLE}--{target}", self.data)]))
        elif found := in_bitcode.find_fat_binary(self.data):
            yield self._fat_binary(found, 0, ())
        elif images := list(in_bitcode.find_offload_images(self.data)):
            yield Place("offload-binary", 0, _loose([image.entry for image in images]))


def _loose(entries: list[Entry]) -> Bundle:
    return Bundle(entries, sum(len(entry.payload) for entry in entries), 0)


def _next_bundle(data: memoryview, damaged: int) -> int:
    offsets = range(damaged + FAT_BINARY_ALIGNMENT, len(data), FAT_BINARY_ALIGNMENT)
    return next((offset for offset in offsets if bundle.is_bundle(data[offset:])), len(data))


def _bare_code_object(data: memoryview, offset: int) -> Place:
    code = CodeObject(data)
    entry = Entry(f"hipv4-{GPU_TRIPLE}--{code.target or f'unknown-{code.mach:x}'}", data)
    return Place("bare", offset, _loose([entry]), is_final=code.elf.header.type != elf.ET_REL)


def _offload_binaries(data: memoryview, offset: int) -> Place:
    try:
        return Place(
            "offload-binary", offset, _loose([each.entry for each in offload_binary.read_offload_binaries(data)])
        )
    except FormatError as error:
        return _unread("offload-binary", "the offload binaries", offset, error)


def _unread(form: Form, what: str, offset: int, error: FormatError) -> Place:
    cause = f"{what} at offset {offset}: {error}"
    return Place(form, offset, _loose([]), damage=cause, is_newer=isinstance(error, NewerFormat))
