"""C++ names for people, from the demangler of the system's C++ library."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from .binary import decode, encode
from .errors import printable

_MAX_LENGTH = 1 << 14  # the demangler recurses on the C stack


@lru_cache(maxsize=1 << 12)  # each target repeats the names
def demangle(symbol: str) -> str:
    """A symbol as its author wrote it, or as it is if it cannot be demangled. Safe to print."""
    # Clang adds `.intern.<cuid>`, `.static.<cuid>`, `.managed` and `.kd`, which are no part of the mangling.
    mangled = symbol.partition(".")[0]
    if not mangled.startswith("_Z") or len(mangled) > _MAX_LENGTH:
        return printable(symbol)
    return printable(_demangler()(mangled) or symbol)


def brief(name: str) -> str:
    """A demangled kernel's name without its return type and parameters."""
    depth = 0
    for bracket in reversed(list(re.finditer(r"[()]", name))) if name.endswith(")") else ():
        depth += 1 if bracket[0] == ")" else -1
        if not depth:
            return name[: bracket.start()].removeprefix("void ") or name
    return name


@cache
def _demangler() -> Callable[[str], str | None]:
    import ctypes

    for library in ("libstdc++.so.6", "libc++abi.so.1"):
        try:
            cxa_demangle = ctypes.CDLL(library)["__cxa_demangle"]
            break
        except (OSError, AttributeError):
            continue
    else:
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
