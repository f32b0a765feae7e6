"""Demangles C++ names, with the system's C++ library."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from .binary import decode, encode
from .errors import printable

_MAX_LENGTH = 1 << 14  # the demangler recurses on the C stack
_MAX_RESULT, _MAX_TRIAL = 1 << 16, 1 << 24
_BACK_REFERENCE = re.compile(r"S(?:[0-9A-R][0-9A-Z]|[0-9A-Z])_")


@lru_cache(maxsize=1 << 12)  # each target repeats the names
def demangle(symbol: str) -> str:
    """A symbol as its author wrote it, or as it is if it cannot be demangled. Safe to print."""
    # Clang adds `.intern.<cuid>`, `.static.<cuid>`, `.managed` and `.kd`, which are no part of the mangling.
    mangled = symbol.partition(".")[0]
    if not mangled.startswith("_Z") or len(mangled) > _MAX_LENGTH or _explodes(mangled):
        return printable(symbol)
    return printable(_demangler()(mangled) or symbol)


def brief(name: str) -> str:
    """A demangled kernel's name without its return type and parameters."""
    short = without_last_group(name, "()")
    return name if short == name else short.removeprefix("void ") or name


def without_last_group(name: str, brackets: str) -> str:
    """The name without the pair of brackets that it ends with, and all between them."""
    if not name.endswith(brackets[1]):
        return name
    depth = 0
    for bracket in reversed(list(re.finditer(f"[{brackets}]", name))):
        depth += 1 if bracket[0] == brackets[1] else -1
        if not depth:
            return name[: bracket.start()]
    return name


def _explodes(mangled: str) -> bool:
    """Each reference to an earlier part can double a name, so 300 bytes may stand for terabytes.

    The demangler cannot be stopped, so it is shown a few more references at a time; the rest lead to the second part.
    """
    ends = [match.end() for match in _BACK_REFERENCE.finditer(mangled)]
    shown, size = 0, len(mangled)
    while (shown := shown + (_MAX_TRIAL // size).bit_length()) < len(ends):
        rest = _BACK_REFERENCE.sub(lambda match: "S0_" if len(match[0]) == 3 else "S00_", mangled[ends[shown - 1] :])
        size = max(size, len(_demangler()(mangled[: ends[shown - 1]] + rest) or ""))
        if size > _MAX_RESULT:
            return True
    return False


@cache
def _demangler() -> Callable[[str], str | None]:
    import ctypes

    try:
        cxa_demangle = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:  # names then stay mangled
        return lambda mangled: None
    cxa_demangle.restype = ctypes.c_void_p
    free = ctypes.CDLL(None).free

    def call(mangled: str) -> str | None:
        address = cxa_demangle(encode(mangled), None, None, None)
        if not address:
            return None
        text = decode(ctypes.string_at(address))
        free(ctypes.c_void_p(address))
        return text

    return call
