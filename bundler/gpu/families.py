"""Expands the names that AMD's packages give to families of GPUs, such as gfx110X and gfx94X-dcgpu."""

import re

from .processors import PROCESSORS

_FAMILY = re.compile(r"(gfx\d{2,3})(?:X|([0-9a-f])(?=-))(?:-(all|dgpu|igpu|dcgpu))?((?::.*)?)", re.IGNORECASE)
_NEVER_SOLD = ("gfx940", "gfx941", "gfx1250-strict")
_INTEGRATED = ("gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036", "gfx1103", "gfx115")
_DATA_CENTRE = ("gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx125")


def expand_family(name: str) -> list[str]:
    """The GPUs of a family. Any other name stands for itself."""
    if (match := _FAMILY.fullmatch(name.strip())) is None:
        return [name]
    stem, last, kind, modes = match[1].lower(), match[2] or "", (match[3] or "all").lower(), match[4]
    members = [each for each in PROCESSORS if each[:-1] == stem and each.endswith(last) and each not in _NEVER_SOLD]
    if kind == "dcgpu":
        members = [each for each in members if each.startswith(_DATA_CENTRE)]
    elif kind != "all":
        members = [each for each in members if each.startswith(_INTEGRATED) == (kind == "igpu")]
    return [each + modes for each in members] or [name]
