"""Lists the carriers: the forms in which a file can hold device code. A new form is one module and one row."""

import re
from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

from hipcc_py.bundler.base.binary import Chunks, decode, starts_with
from hipcc_py.bundler.base.errors import FormatError, NotOpened
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.object_writer import with_contents
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE, is_gpu_triple
from hipcc_py.bundler.host import in_bitcode
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.module_target import read_target
from hipcc_py.bundler.offload import bundle, kpack, offload_binary, section_bundle, spirv, text_bundle
from hipcc_py.bundler.offload.bundle import Entry

from .embedded import embedded_places
from .fat_binaries import bare_code_object, fat_binaries_in, fat_binary_at
from .file_view import FileView
from .kpack_search import kpack_places
from .place import Form, Place, loose, payload_kind, unread


class Carrier(NamedTuple):
    title: str
    starts: Callable[[memoryview], bool]  # whether a file that begins so may be one by itself
    find: Callable[[FileView], Iterator[Place]]  # nothing, in a file of another kind
    without: Callable[[memoryview, Collection[int]], Chunks] | None = None
    """The file without the entries of these numbers. Only unlinked code has it: `repair` does more to the rest."""


def _fat_binaries(file: FileView) -> Iterator[Place]:
    if file.host or file.windows:
        yield from fat_binaries_in(file, file.spans_of(FAT_BINARY_SECTION))
    elif bundle.is_bundle(file.data):
        for place in fat_binaries_in(file, [range(len(file.data))]):
            # A host part, or bitcode, makes it an object that is still to be linked.
            entries = place.bundle.entries
            linkable = any(e.payload if e.kind == "host" else bitcode.is_bitcode(e.payload) for e in entries)
            yield place._replace(is_final=not linkable)
    elif found := in_bitcode.find_fat_binary(file.data):
        yield fat_binary_at(file, found, 0, ())


def _sections(file: FileView) -> Iterator[Place]:
    if file.host and (named := section_bundle.entry_sections(file.host)):
        yield Place("sections", named[0].offset, loose(section_bundle.read_entries(file.host)))
    elif file.windows_object:
        sections = [each for each in file.windows_object.sections if each.name.startswith(section_bundle.PREFIX)]
        entries = [
            Entry(each.name.removeprefix(section_bundle.PREFIX), file.data[each.offset : each.offset + each.size])
            for each in sections
        ]
        if entries:
            yield Place("sections", sections[0].offset, loose(entries))


def _without_sections(data: memoryview, numbers: Collection[int]) -> Chunks:
    named = section_bundle.entry_sections(file := elf.Elf(data))
    return with_contents(file, {}, [named[number].number for number in numbers])


def _offload_binaries(file: FileView) -> Iterator[Place]:
    spans = [range(len(file.data))] if starts_with(file.data, offload_binary.MAGIC) else []
    for span in spans or file.spans_of(offload_binary.SECTION):
        try:
            entries = [each.entry for each in offload_binary.read_offload_binaries(file.data[span.start : span.stop])]
            yield Place("offload-binary", span.start, loose(entries))
        except FormatError as error:
            yield unread("offload-binary", "the offload binaries", span.start, error)
    if images := list(in_bitcode.find_offload_images(file.data)):
        yield Place("offload-binary", 0, loose([image.entry for image in images]))


def _without_images(data: memoryview, numbers: Collection[int]) -> Chunks:
    if elf.is_elf(data) and (section := (file := elf.Elf(data)).section(offload_binary.SECTION)):
        return with_contents(file, {section.number: _without_images(file.contents(section), numbers)})
    kept = (image for number, image in enumerate(offload_binary.read_offload_binaries(data)) if number not in numbers)
    return [chunk for image in kept for chunk in offload_binary.write_offload_binary(image)]


def _text(file: FileView) -> Iterator[Place]:
    if text_bundle.is_text_bundle(file.data):
        yield Place("text", 0, loose(text_bundle.read_text_bundle(file.data)))


def _without_text(data: memoryview, numbers: Collection[int]) -> Chunks:
    kept = [entry for number, entry in enumerate(text_bundle.read_text_bundle(data)) if number not in numbers]
    return text_bundle.write_text_bundle(kept, decode(re.findall(rb"//|#|;", data[:64])[0]))


def _is_bare(data: memoryview) -> bool:
    return bytes(data[:4]) in (elf.MAGIC, bitcode.MAGIC, spirv.MAGIC)


def _bare(file: FileView) -> Iterator[Place]:
    data, kind = file.data, payload_kind(file.data)
    if kind == "code-object":
        yield bare_code_object(data, 0)
    elif kind == "spirv" and spirv.is_amds(data):
        yield Place("bare", 0, loose([Entry("hip-spirv64-amd-amdhsa--amdgcnspirv", data)]), is_final=True)
    elif kind == "bitcode" and is_gpu_triple(bitcode.read_module(data).triple):
        yield Place("bare", 0, loose([Entry(f"hip-{GPU_TRIPLE}--{read_target(data) or ''}", data)]))
    elif starts_with(data, elf.MAGIC) and len(data) < elf.HEADER.size:
        raise FormatError("the ELF header is cut off")
    elif starts_with(data, elf.MAGIC) and not elf.is_elf(data) and re.search(rb"\0\.hip_fatbin\0", data):
        raise NotOpened("it has device code, but hipcc-py reads only 64-bit little-endian ELF files")


CARRIERS: dict[Form, Carrier] = {
    "bare": Carrier("no bundle", _is_bare, _bare),
    "binary": Carrier("uncompressed bundle", bundle.is_bundle, _fat_binaries),
    "kpack": Carrier("kpack archives", lambda data: starts_with(data, kpack.MAGIC), kpack_places),
    "sections": Carrier("bundle in sections", elf.is_elf, _sections, _without_sections),
    "offload-binary": Carrier(
        "offload binaries of the new driver",
        lambda data: starts_with(data, offload_binary.MAGIC),
        _offload_binaries,
        _without_images,
    ),
    "text": Carrier("text bundle", text_bundle.is_text_bundle, _text, _without_text),
    "embedded": Carrier("embedded as data", elf.is_elf, embedded_places),
}
