"""What two builds of one program must agree on, although their code objects are laid out differently."""

import io
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
from elftools.elf.elffile import ELFFile

from tests.support import fat_binary

# s_getpc_b64, then an s_add_u32 and an s_addc_u32 whose literals are the distance to a symbol.
# From gfx11 on, waits may stand between them.
_DISTANCE = re.compile(rb"(\x00[\x1c\x1f\x47].\xbe(?:....){0,2}?.\xff.\x80)....((?:....)??.\xff.\x82)....", re.DOTALL)


class Profile(NamedTuple):
    """Each part is keyed by target and name. Names lack their unit's hash, which depends on the command line."""

    instructions: dict[tuple[str, str], bytes]  # of kernels, without distances to other symbols
    metadata: dict[tuple[str, str], dict[str, Any]]  # registers, LDS, scratch, arguments
    variables: Counter[tuple[str, str]]  # how many copies there are of each writable one


def profile(path: Path) -> Profile:
    result = Profile({}, {}, Counter())
    for entry in fat_binary.entries(path):
        elf = ELFFile(io.BytesIO(entry.image))
        code = entry.instructions()
        notes = (note for section in elf.iter_sections("SHT_NOTE") for note in section.iter_notes())
        for kernel in (each for note in notes for each in msgpack.unpackb(note["n_descdata"])["amdhsa.kernels"]):
            key = entry.target, _plain(kernel[".name"])
            result.instructions[key] = _DISTANCE.sub(rb"\1\2", code[kernel[".name"]])
            result.metadata[key] = {name: value for name, value in kernel.items() if name not in (".name", ".symbol")}
        writable = {number for number, section in enumerate(elf.iter_sections()) if section.name in (".data", ".bss")}
        for symbol in elf.get_section_by_name(".symtab").iter_symbols():
            if symbol["st_shndx"] in writable and not symbol.name.startswith("__clang_gpu_used_external"):
                result.variables[entry.target, _plain(symbol.name)] += 1
    return result


def _plain(name: str) -> str:
    return re.sub(r"(\.intern\.|\.static\.|__hip_cuid_)\w+|\.\d+$", r"\1", name)
