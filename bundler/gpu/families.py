"""Expands the names that AMD's packages give to families of GPUs, such as gfx110X and gfx94X-dcgpu.

The members are those of `cmake/therock_amdgpu_targets.cmake` in ROCm/TheRock, from which AMD builds its packages.
"""

import re

from .processors import PROCESSORS

_FAMILY = re.compile(
    r"(?:(?P<stem>gfx\d{2,3})X|(?P<one>gfx\d{2,3}[0-9a-f])(?=-))(?:-(?P<kind>all|dgpu|igpu|dcgpu))?(?P<modes>(?::.*)?)",
    re.IGNORECASE,
)
_KINDS = {
    "dgpu": "gfx900 gfx906 gfx1010 gfx1011 gfx1012 gfx1030 gfx1031 gfx1032 gfx1034 gfx1100 gfx1101 gfx1102 "
    "gfx1200 gfx1201".split(),
    "igpu": "gfx90c gfx1033 gfx1035 gfx1036 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153".split(),
    "dcgpu": "gfx906 gfx908 gfx90a gfx942 gfx950 gfx1250".split(),
}
_PACKAGED = {name for members in _KINDS.values() for name in members}
_PACKAGED_ALONE = ("gfx900", "gfx90c")  # gfx90X never held them


def expand_family(name: str) -> list[str]:
    """The GPUs of a family. Any other name stands for itself."""
    if (match := _FAMILY.fullmatch(name.strip())) is None:
        return [name]
    members = [match["one"].lower()] if match["one"] else _series(match["stem"].lower())
    if (kind := (match["kind"] or "all").lower()) != "all":
        members = [each for each in members if each in _KINDS[kind]]
    return [each + match["modes"] for each in members] or [name]


def _series(stem: str) -> list[str]:
    """Of a series that AMD has no package for yet, every processor."""
    known = [name for name in PROCESSORS if name[:-1] == stem]
    return [name for name in known if name in _PACKAGED and name not in _PACKAGED_ALONE] or known
