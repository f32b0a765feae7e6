"""Reads the libraries that a linked file needs, and where it says to look for them."""

from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import FormatError, reading

from . import elf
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
        image = Image(file)
        rpath, runpath = (
            image.string_at(image.tags.get(DT_STRTAB, 0) + image.tags[tag]).split(":") if tag in image.tags else []
            for tag in (_DT_RPATH, _DT_RUNPATH)
        )
        return Dependencies(file.header.machine, image.needed, rpath, runpath)
