"""The one object that a device link adds to the host link.

Each unit's constructor registers `__hip_fatbin_<cuid>` with the runtime, unless `__hip_gpubin_handle_<cuid>` shows
that another unit has. All of the first name one bundle here, and all of the second one slot.
"""

import os
from collections.abc import Sequence

from hipcc_py.bundler import elf
from hipcc_py.bundler.bundle import FAT_BINARY_ALIGNMENT
from hipcc_py.bundler.elf_writer import Chunks, NewSection, NewSymbol, blank_header, write_object
from hipcc_py.bundler.relocatable import FAT_BINARY_SECTION

from .inputs import FAT_BINARY_SYMBOL, InputFile

_HANDLE = "__hip_gpubin_handle"
_HANDLE_SECTION = ".hip_gpubin_handle"
_MACHINES = {"x86_64": elf.EM_X86_64, "aarch64": 183, "ppc64le": 21}


def registration_object(bundle: Chunks, missing: frozenset[str], files: Sequence[InputFile]) -> Chunks:
    handles = {name for name in missing if name.startswith(_HANDLE)}
    if "__hip_fatbin" in missing:
        handles.add(_HANDLE)  # clang 15's units define it weakly, and must share the slot of newer units
    places = {name: FAT_BINARY_SECTION for name in missing if FAT_BINARY_SYMBOL.fullmatch(name)}
    places |= dict.fromkeys(handles, _HANDLE_SECTION)
    sections = [
        NewSection(FAT_BINARY_SECTION, bundle, elf.SHF_ALLOC, FAT_BINARY_ALIGNMENT),
        NewSection(_HANDLE_SECTION, [bytes(8)], elf.SHF_ALLOC | elf.SHF_WRITE, 8),
        NewSection(".note.GNU-stack", []),  # without it, linkers make the stack executable
    ]
    # Hidden, so that a program and its shared libraries each keep their own.
    symbols = [NewSymbol(name, section, elf.STV_HIDDEN) for name, section in sorted(places.items())]
    return write_object(_host_header(files), sections, symbols)


def _host_header(files: Sequence[InputFile]) -> elf.Header:
    for file in files:
        with file.open() as contents:
            if contents.elf:
                return blank_header(contents.elf.header.machine, contents.elf.header.flags)
    return blank_header(_MACHINES.get(os.uname().machine, elf.EM_X86_64))
