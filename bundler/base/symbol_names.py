"""Recognises the parts of a symbol's name that tell one compile from another."""

import re

# What clang and LTO append to keep the names of static symbols apart: a hash of the unit, or a counter.
_UNIQUE_SUFFIX = re.compile(r"(?:\.(?:intern|static|anon|llvm)\.|__(?:intern|static)__)[0-9a-f_]+|\.\d+\b")
CUID = "__hip_cuid_"  # and a hash: from clang 19 on, each unit defines one, on the host and on the device


def stable_name(symbol: str) -> str:
    """A symbol without what differs between two builds of the same source."""
    return _UNIQUE_SUFFIX.sub("", symbol)


def is_build_mark(symbol: str) -> bool:
    return symbol.startswith(CUID)
