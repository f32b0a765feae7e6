"""Finds the bundles that the runtime is handed: in a row, or behind the wrappers that point to them."""

from bisect import bisect_right
from collections.abc import Iterator

from hipcc_py.bundler.base.binary import skip_zeros
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC, Wrapper
from hipcc_py.bundler.offload import bundle
from hipcc_py.bundler.offload.bundle import FAT_BINARY_ALIGNMENT, Entry

from .file_view import FileView
from .place import Place, loose, payload_kind, unread


def fat_binaries_in(file: FileView, areas: list[range]) -> Iterator[Place]:
    """What the sections hold, and whatever else a wrapper leads to."""
    pointed: dict[int, list[Wrapper]] = {}
    for wrapper in file.wrappers:
        if wrapper.bundle_offset is not None and wrapper.magic != KPACK_MAGIC:
            pointed.setdefault(wrapper.bundle_offset, []).append(wrapper)
    starts = sorted(pointed)
    if file.wrappers and all(wrapper.magic == KPACK_MAGIC for wrapper in file.wrappers):
        return  # a section with no page to spare keeps its old bundle, which is dead
    for area in areas:
        data, offset = file.data[: area.stop], area.start
        while (offset := skip_zeros(data, offset)) < area.stop:
            wrappers = tuple(pointed.pop(offset, ()))
            place = fat_binary_at(file, data, offset, wrappers)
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
        yield fat_binary_at(file, file.data, offset, tuple(others))


def fat_binary_at(file: FileView, data: memoryview, offset: int, wrappers: tuple[Wrapper, ...]) -> Place:
    try:
        if wrappers and payload_kind(data[offset:]) == "code-object":
            size = code_object_size(data[offset:])
            return bare_code_object(data[offset : offset + size], offset)._replace(wrappers=wrappers)
        return Place("binary", offset, bundle.read_bundle(data[offset:], file.allowance_at(offset)), True, wrappers)
    except FormatError as error:
        return unread("binary", "the bundle", offset, error)._replace(is_final=True, wrappers=wrappers)


def _next_bundle(data: memoryview, damaged: int) -> int:
    offsets = range(damaged + FAT_BINARY_ALIGNMENT, len(data), FAT_BINARY_ALIGNMENT)
    return next((offset for offset in offsets if bundle.is_bundle(data[offset:])), len(data))


def code_object_size(data: memoryview) -> int:
    """The runtime takes the section table to come last. In code from an assembler, a section may follow it."""
    code = elf.Elf(data)
    ends = (each.offset + each.size for each in code.sections if each.type != elf.SHT_NOBITS)
    return max(code.header.shoff + len(code.sections) * elf.SECTION.size, *ends, elf.HEADER.size)


def bare_code_object(data: memoryview, offset: int) -> Place:
    code = CodeObject(data)
    entry = Entry(f"hipv4-{GPU_TRIPLE}--{code.target or f'unknown-{code.mach:x}'}", data)
    return Place("bare", offset, loose([entry]), is_final=code.elf.header.type != elf.ET_REL)
