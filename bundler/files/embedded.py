"""Finds the code objects and bundles that a host file holds as plain data, for `hipModuleLoadData`."""

import re
from collections.abc import Iterator

from hipcc_py.bundler.base.errors import FormatError, NewerFormat
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.offload import bundle, compression, offload_binary

from .fat_binaries import bare_code_object, code_object_size
from .file_view import FileView
from .place import Place, unread

# Three searches that each start with plain text are many times faster than one for any of them.
_CODE_OBJECT = re.compile(re.escape(elf.MAGIC) + rb"\x02\x01\x01\x40.\0{7}\x03\0\xe0\0\x01\0\0\0", re.DOTALL)
_STARTS = (
    _CODE_OBJECT,
    re.compile(re.escape(bundle.MAGIC) + rb"[\x01-\xff]\0{7}"),
    re.compile(re.escape(compression.MAGIC) + rb"[\x01-\x09]\0[\0\x01]\0"),
)
CARRIER_SECTIONS = (FAT_BINARY_SECTION, offload_binary.SECTION, bundle.MAGIC.decode())
_MAX_FALSE_STARTS = 1000


def embedded_places(file: FileView) -> Iterator[Place]:
    known = {wrapper.bundle_offset for wrapper in file.wrappers}
    for span in _data_spans(file):
        yield from (each for each in _places_in(file, file.data[: span.stop], span.start) if each.offset not in known)


def _data_spans(file: FileView) -> Iterator[range]:
    """The sections that no other carrier reads."""
    if file.host:
        for section in file.host.sections:
            if (
                section.type == elf.SHT_PROGBITS
                and not section.is_debug
                and not section.name.startswith(CARRIER_SECTIONS)
            ):
                yield range(section.offset, section.offset + section.size)
    elif file.windows:
        carried = [each for name in CARRIER_SECTIONS for each in file.windows.named(name)]
        for each in file.windows.sections:
            if each not in carried and not each.is_debug and not each.name.startswith(CARRIER_SECTIONS):
                yield each.span


def _places_in(file: FileView, data: memoryview, end: int) -> Iterator[Place]:
    false_starts = 0
    for start in sorted(match.start() for pattern in _STARTS for match in pattern.finditer(data, end)):
        if start < end:
            continue
        if place := _place_at(file, data, start):
            end = start + place.bundle.size
            yield place._replace(form="embedded", is_final=True)
        if place is None or place.damage:
            false_starts += 1
        if false_starts > _MAX_FALSE_STARTS:
            raise FormatError(f"a section has more than {_MAX_FALSE_STARTS} magic numbers that start no device code")


def _place_at(file: FileView, data: memoryview, start: int) -> Place | None:
    """None where a bundle's magic number is only a constant, as in the programs that read bundles."""
    try:
        if _CODE_OBJECT.match(data, start):
            return bare_code_object(data[start : start + code_object_size(data[start:])], start)
        found = bundle.read_bundle(data[start:], file.allowance_at(start))
        return Place("embedded", start, found) if any(entry.target for entry in found.entries) else None
    except FormatError as error:
        is_code = _CODE_OBJECT.match(data, start) or isinstance(error, NewerFormat)
        return unread("embedded", "the embedded device code", start, error) if is_code else None
