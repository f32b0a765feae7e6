"""The libraries that a linked file needs, and where it says to look for them."""

from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import FormatError, reading

from . import elf, second_reader
from .image import DT_STRTAB, Image

_DT_RPATH, _DT_RUNPATH = 15, 29


class Dependencies(NamedTuple):
    machine: int
    needed: list[str]
    rpath: list[str]
    runpath: list[str]


def read_dependencies(path: str) -> Dependencies:
    with reading(path, "name a program or shared library"):
        file = elf.Elf(map_file(path))
        if file.header.type not in (elf.ET_EXEC, elf.ET_DYN) or file.header.machine == elf.EM_AMDGPU:
            raise FormatError("it is not linked for a host")
        own = _read_in_place(Image(file))  # first, so that damage is named and never reaches lief
    parsed = second_reader.parse_with_lief(path) if len(file.data) <= second_reader.MAX_SIZE else None
    if parsed is None:
        return own
    rpath, runpath = (
        [folder for entry in parsed.dynamic_entries if entry.tag.value == tag for folder in getattr(entry, "paths", ())]
        for tag in (_DT_RPATH, _DT_RUNPATH)
    )
    return Dependencies(own.machine, [name for name in parsed.libraries if isinstance(name, str)], rpath, runpath)


def _read_in_place(image: Image) -> Dependencies:
    """For ROCm's own libraries, of which lief would hold gigabytes in memory."""
    rpath, runpath = (
        image.string_at(image.tags.get(DT_STRTAB, 0) + image.tags[tag]).split(":") if tag in image.tags else []
        for tag in (_DT_RPATH, _DT_RUNPATH)
    )
    return Dependencies(image.elf.header.machine, image.needed, rpath, runpath)
