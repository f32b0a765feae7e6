"""Cuts LLVM's text form into tokens.

A name or a string may hold any character but a quote or a line end, which LLVM escapes. So `@total` is a reference only
outside quotes, and only reading from the left tells what is outside: `%"struct.Desc"` ends as `c"text"` begins.
"""

import re
import string
from collections.abc import Callable, Iterator

from hipcc_py.bundler.base.binary import decode
from hipcc_py.bundler.base.errors import FormatError

# A bracket that follows at once is a part of the token, as LLVM prints a call so: `@f(`, `%pointer(`, `)(`.
_TOKEN = re.compile(
    rb"""
      [@%$!c]?"[^"\n]*"\(?          # a string, or a name in quotes
    | [@%!\#^]?[-+\w$.\\]+\(?       # any other name, a keyword or a number
    | \)\(
    | ;.*                           # a comment
    | /\*[^*\n]{0,200}\*/           # one before an argument, from LLVM 24 on
    | \S                            # punctuation
    """,
    re.VERBOSE,
)
_ALONE = string.ascii_letters + string.digits + "_$.-+=,*:;|!()[]{}<>"
_STRAY = frozenset(bytes([byte]) for byte in range(256) if chr(byte) not in _ALONE)


def distinct_tokens(text: bytes) -> list[bytes]:
    """In the order in which each first appears."""
    found = dict.fromkeys(_TOKEN.findall(text))
    if stray := found.keys() & _STRAY:
        raise FormatError(f"the module's text has a stray {decode(min(stray))!a}")
    return list(found)


def placed_tokens(text: bytes) -> Iterator["re.Match[bytes]"]:
    return _TOKEN.finditer(text)


def with_tokens_replaced(text: bytes, replace: Callable[[bytes], bytes]) -> bytes:
    return _TOKEN.sub(lambda match: replace(match[0]), text)


def symbol_of(token: bytes) -> str:
    """The linker's name for a token that starts with `@`."""
    return unquote(token[1:].removesuffix(b"(")).removeprefix("\x01")


def unquote(text: bytes) -> str:
    """A name or a string as LLVM prints it: in quotes and with escapes, if it has more than plain characters."""
    if not text.startswith(b'"'):
        return decode(text)
    parts = re.split(rb"\\([0-9A-F]{2}|\\)", text[1:-1])
    parts[1::2] = [escape if escape == b"\\" else bytes([int(escape, 16)]) for escape in parts[1::2]]
    return decode(b"".join(parts))
