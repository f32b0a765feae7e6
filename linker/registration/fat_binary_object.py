"""Makes the objects that a device link adds to the host link: the fat binary, and what leads each unit to it.

`unit_symbols.py` explains the names. They are all hidden, so that a program and its shared libraries keep their own.
"""

import os
from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.binary import Chunks, encode, size_of
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.object_writer import NewSection, NewSymbol, blank_header, notes_for_data, write_object
from hipcc_py.bundler.host import wrappers
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.offload.bundle import FAT_BINARY_ALIGNMENT
from hipcc_py.linker.host import large_code
from hipcc_py.linker.host.host_tools import compile_for_host
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.inputs.unit_symbols import FAT_BINARY, FAT_BINARY_SYMBOL, HANDLE, LINKED, WRAPPER
from hipcc_py.linker.interface.protocols import Driver
from hipcc_py.linker.resolve.resolution import Resolution

from .entry_table import constructor_source

_HANDLE_SECTION = ".hip_gpubin_handle"
_WRITABLE = elf.SHF_ALLOC | elf.SHF_WRITE
_MACHINES = {"x86_64": elf.EM_X86_64, "aarch64": elf.EM_AARCH64, "ppc64le": elf.EM_PPC64}
_ADDRESS_RELOCATIONS = {elf.EM_X86_64: 1, elf.EM_AARCH64: 257, elf.EM_PPC64: 38}
# One object without them would switch these off for the program. To other programs, their instructions do nothing.
_PROTECTION_FLAGS = {elf.EM_X86_64: ["-fcf-protection=full"], elf.EM_AARCH64: ["-mbranch-protection=standard"]}


def write_registration(bundle: Chunks, resolution: Resolution, driver: Driver) -> list[str]:
    """The paths of the objects that the host link lacks. Without a bundle that is seldom any."""
    paths = []
    if bundle or any(_stray_handles(resolution)):
        paths.append(driver.scratch_path("hip-fatbin.o"))
        write_chunks(paths[0], registration_object(bundle, resolution))
    if bundle and (source := constructor_source(resolution.registering_files, resolution.id)):
        flags = _PROTECTION_FLAGS.get(_host_header(resolution.files).machine, ())
        paths.append(compile_for_host("hip-entries.c", [encode(source)], driver, flags))
    return paths


def options_for_prelinked(resolution: Resolution) -> list[str]:
    """Host linker options that keep units with the fat binaries that they have already."""
    options = [f"--defsym={alias}={name}" for alias, name in resolution.aliases.items()]
    if not resolution.needs_device_link:
        return options
    for holder in dict.fromkeys(resolution.holders.values()):
        marks = [name for name in holder.hip_symbols.defined if name.startswith(LINKED)]
        if marks and holder.archive_path:  # it may have been taken for `__hip_fatbin`, which we now define too
            options.append(f"--undefined={min(marks)}")
    return options


def registration_object(bundle: Chunks, resolution: Resolution) -> Chunks:
    header = _host_header(resolution.files)
    sections = notes_for_data(header.machine)
    symbols: list[NewSymbol] = []
    if bundle:
        symbols += _symbols(resolution)
        flags = elf.SHF_ALLOC | large_code.section_flags(header.machine, size_of(bundle))
        sections.append(NewSection(FAT_BINARY_SECTION, bundle, flags, FAT_BINARY_ALIGNMENT))
        sections.append(NewSection(_HANDLE_SECTION, [bytes(8)], _WRITABLE, 8))
    for name in _stray_handles(resolution):
        sections.append(NewSection(f".data.{name}", [bytes(8)], _WRITABLE, 8))
        symbols.append(_weak(name, sections[-1].name))
    if any(symbol.section == wrappers.SECTION for symbol in symbols):
        sections += _wrapper_sections(header.machine, len(sections) + 1)
    return write_object(header, sections, symbols)


def _symbols(resolution: Resolution) -> Iterator[NewSymbol]:
    """Weak where possible, as two device links may share a member. It then registers with the first."""
    yield _weak(f"{FAT_BINARY}_{resolution.id}", FAT_BINARY_SECTION)  # the wrapper points to the first symbol
    yield _weak(f"{HANDLE}_{resolution.id}", _HANDLE_SECTION)
    yield from (_weak(LINKED + name, _HANDLE_SECTION) for name in sorted({unit.id for unit in resolution.units}))
    yield from (_weak(name, _HANDLE_SECTION) for name in resolution.code_marks)

    wanted = {name for file in resolution.registering_files for name in file.fat_binary_references}
    for name in sorted(wanted & resolution.missing - {FAT_BINARY}):
        yield _weak(name, FAT_BINARY_SECTION)
        yield _weak(name.replace(FAT_BINARY, HANDLE), _HANDLE_SECTION)
    for name in sorted({unit.id for unit in resolution.units if unit.has_own_wrapper}):
        yield NewSymbol(f"{WRAPPER}_{name}", wrappers.SECTION, elf.STV_HIDDEN)
        yield NewSymbol(f"{HANDLE}_{name}", _HANDLE_SECTION, elf.STV_HIDDEN)
    if any(file.needs_shared_names for file in resolution.registering_files):
        yield NewSymbol(FAT_BINARY, FAT_BINARY_SECTION, elf.STV_HIDDEN)  # strong: a second such link must clash
        yield NewSymbol(HANDLE, _HANDLE_SECTION, elf.STV_HIDDEN)
    elif FAT_BINARY in wanted:
        yield _weak(FAT_BINARY, FAT_BINARY_SECTION)  # only the units' fallback wrappers name it


def _stray_handles(resolution: Resolution) -> Iterator[str]:
    """The handles that go with fat binaries defined by hand, where the author left them out."""
    for name in sorted(resolution.missing):
        fat_binary = name.replace(HANDLE, FAT_BINARY)
        is_defined = fat_binary not in resolution.missing or fat_binary in resolution.aliases
        if name.startswith(HANDLE) and FAT_BINARY_SYMBOL.fullmatch(fat_binary) and is_defined:
            yield name


def _wrapper_sections(machine: int, number: int) -> list[NewSection]:
    """The last two sections of the object, of which the first gets `number`. The symbol table follows them."""
    pointer = elf.RELOCATION.pack(wrappers.POINTER_OFFSET, _ADDRESS_RELOCATIONS.get(machine, 1), 1, 0)
    return [
        NewSection(wrappers.SECTION, [wrappers.BLANK], _WRITABLE, 8),
        NewSection(f".rela{wrappers.SECTION}", [pointer], 0, 8, elf.SHT_RELA, number + 2, number, len(pointer)),
    ]


def _weak(name: str, section: str) -> NewSymbol:
    return NewSymbol(name, section, elf.STV_HIDDEN, elf.STB_WEAK)


def _host_header(files: Sequence[InputFile]) -> elf.Header:
    for file in files:
        with file.open() as contents:
            if contents.elf:
                return blank_header(contents.elf.header.machine, contents.elf.header.flags)
    return blank_header(_MACHINES.get(os.uname().machine, elf.EM_X86_64))
