"""Reads objects as the compiler leaves them: a host part, and the device code that travels with it.

| compiled with                      | the file is         | device code is                                    |
|------------------------------------|---------------------|---------------------------------------------------|
| no -fgpu-rdc                       | ELF                 | finished: a bundle in `.hip_fatbin`               |
| -fgpu-rdc                          | ELF                 | bitcode, in one section per bundle entry          |
| -fgpu-rdc --offload-new-driver     | ELF                 | bitcode, in offload binaries in one section       |
| -fgpu-rdc -flto                    | a bare bundle       | bitcode, in entries beside the host's own bitcode |
| the last two together              | bitcode             | bitcode, in offload binaries in a constant        |
| -fgpu-rdc --cuda-device-only       | a bare bundle       | bitcode, in its entries                           |
| the same, with the new driver      | an offload binary   | bitcode, in its entries                           |
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.base.binary import Chunks, starts_with
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.object_writer import with_contents
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.offload import bundle, offload_binary, section_bundle
from hipcc_py.bundler.offload.bundle import DEVICE_KINDS, Bundle, Entry

from . import in_bitcode

FAT_BINARY_SECTION = ".hip_fatbin"


def is_bare(data: memoryview) -> bool:
    """Whether an object is a carrier of device code itself, which no host linker reads."""
    return bundle.is_bundle(data) or starts_with(data, offload_binary.MAGIC)


class HostSymbols(NamedTuple):
    strong: frozenset[str]
    weak: frozenset[str]
    undefined: frozenset[str]
    required: frozenset[str] = frozenset()  # those of the undefined that are not weak

    @property
    def defined(self) -> frozenset[str]:
        return self.strong | self.weak


class Relocatable:
    """A lazy view of one object. A file of any other kind has no symbols and no device code."""

    def __init__(self, data: memoryview) -> None:
        self.bare_bundle = bundle.read_bundle(data) if bundle.is_bundle(data) else None
        self._data = data
        self.host = data[:0] if is_bare(data) else data
        """The bytes that the host linker can read; empty if the object holds device code alone."""
        if self.bare_bundle:
            self.host = next((entry.payload for entry in self.bare_bundle.entries if entry.kind == "host"), data[:0])
        file = elf.Elf(self.host) if elf.is_elf(self.host) else None
        self.elf = file if file and file.header.type == elf.ET_REL else None

    @cached_property
    def unlinked_code(self) -> list[Entry]:
        """The device code that awaits a device link: one entry per target and translation unit."""
        return [
            Entry(entry.id, payload)
            for entry in self._embedded_entries()
            if entry.kind in DEVICE_KINDS and len(entry.payload)
            for payload in (
                bitcode.split_files(entry.payload) if bitcode.is_bitcode(entry.payload) else [entry.payload]
            )
        ]

    @property
    def foreign_code(self) -> list[Entry]:
        """The device code that is not HIP's, such as OpenMP's. It too awaits a device link."""
        return [each for each in self._embedded_entries() if each.kind not in (*DEVICE_KINDS, "host") and each.payload]

    def _embedded_entries(self) -> Iterator[Entry]:
        if self.bare_bundle:
            yield from self.bare_bundle.entries
        if self.elf:
            yield from section_bundle.read_entries(self.elf)
        yield from (image.entry for image in self.offload_images)

    @cached_property
    def offload_images(self) -> list[offload_binary.OffloadImage]:
        """What the new offload driver embedded, for HIP or for another language."""
        if starts_with(self._data, offload_binary.MAGIC):
            return list(offload_binary.read_offload_binaries(self._data))
        if self.elf is None:
            return list(in_bitcode.find_offload_images(self.host))
        holders = (self.elf.contents(each) for each in self.elf.sections if each.name == offload_binary.SECTION)
        return [image for contents in holders for image in offload_binary.read_offload_binaries(contents)]

    def fat_binaries(self) -> Iterator[Bundle]:
        """The finished bundles: one, unless `ld -r` joined several objects."""
        if self.elf:
            for section in self.elf.sections:
                if section.name == FAT_BINARY_SECTION:
                    yield from (found for _, found in bundle.read_bundles(self.elf.contents(section)))

    @cached_property
    def host_symbols(self) -> HostSymbols:
        rows: list[tuple[str, bool, bool]] = []
        if self.elf:
            visible = (symbol for symbol in self.elf.symbols if symbol.bind != elf.STB_LOCAL)
            rows = [(symbol.name, symbol.defined, symbol.bind != elf.STB_GLOBAL) for symbol in visible]
        elif bitcode.is_bitcode(self.host):
            rows = [(symbol.name, symbol.defined, symbol.weak) for symbol in bitcode.read_module(self.host).symbols]
        return HostSymbols(
            strong=frozenset(name for name, defined, weak in rows if defined and not weak),
            weak=frozenset(name for name, defined, weak in rows if defined and weak),
            undefined=frozenset(name for name, defined, _ in rows if not defined),
            required=frozenset(name for name, defined, weak in rows if not defined and not weak),
        )


def with_device_code(host: elf.Elf, section_name: str, placeholder: bytes, device_code: memoryview) -> Chunks:
    """The object with its device code in place of the placeholder that it was compiled with."""
    holders = [section for section in host.sections if section.name == section_name]
    if not holders:  # a unit without kernels or variables
        return [host.data]
    contents = bytes(host.contents(holders[0]))
    if len(holders) > 1 or contents.rstrip(b"\0") != placeholder:
        raise FormatError(f"the source puts data of its own in section {section_name}; give that another section")
    return with_contents(host, {holders[0].number: [device_code, contents[len(placeholder) :]]})
