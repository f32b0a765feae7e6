"""Cuts preprocessed text into stretches: some of a project's text, and the listed header that follows it."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.binary import words_in

# Each starts with plain text, for which the search is many times faster than for `^`.
_CHANGE_OF_FILE = re.compile(rb'\n# \d+ "(.*)" ([12])\b')
_DIRECTIVE = re.compile(rb"\n#(?: \d|define |undef ).*")
_CODE = re.compile(rb"\n *[^#\s]")
_MACRO = re.compile(rb"\n(#(?:define|undef) (\w+).*)")
_LITERAL = re.compile(rb""""(?:[^"\\\n]|\\.)*"|'(?<!\d')(?:[^'\\\n]|\\.){1,4}'""")
# A pragma's state would reach the header. The others declare what a header finds without naming it.
_REACHES_FURTHER = (rb"\n *#(?! *pragma (unroll|nounroll|clang loop))", rb"operator\b", rb"namespace\s+std\b", rb'R"')


class Stretch(NamedTuple):
    own: bytes  # with line markers and macro definitions, as from `-E -dD`
    name: str  # of the listed header; empty for the text after the last one
    listed: bytes = b""


def read_stretches(text: bytes, listed_name: Callable[[str], str]) -> list[Stretch]:
    """The first is clang's wrapper header. One that only defines macros is left among the project's text."""
    stretches, start, entered, depth, name = [], 0, 0, 0, ""
    for marker in _CHANGE_OF_FILE.finditer(text):
        if depth:
            depth += 1 if marker[2] == b"1" else -1
            if not depth and _CODE.search(listed := text[entered : marker.start()]):
                stretches.append(Stretch(text[start:entered], name, listed))
                start = marker.start()
        elif marker[2] == b"1" and (name := listed_name(os.fsdecode(marker[1]))):
            entered, depth = marker.start(), 1
    return [*stretches, Stretch(text[start:], "")]


def is_self_contained(own: bytes) -> bool:
    """Whether text ends at file scope, and has nothing that a later header could meet unawares."""
    code = _LITERAL.sub(b'""', _DIRECTIVE.sub(b"", own)).rstrip()
    is_balanced = all(code.count(pair[:1]) == code.count(pair[1:]) for pair in (b"{}", b"()"))
    return (
        is_balanced and code[-1:] in (b"", b";", b"}") and not any(re.search(each, code) for each in _REACHES_FURTHER)
    )


def directives_for(stretches: Sequence[Stretch], headers: Mapping[str, bytes]) -> Iterator[str]:
    """The includes, each after those macros of the project that it mentions. `headers` maps paths to contents."""
    for number, stretch in enumerate(stretches, 1):
        defined = macros_after(b"".join(each.own for each in stretches[:number]))
        paths = {os.fsdecode(path) for path, flag in _CHANGE_OF_FILE.findall(stretch.listed) if flag == b"1"}
        mentioned = words_in(b" ".join(headers.get(path, b"") for path in paths))
        # One that the header defines itself, such as `assert`, is not the project's to set.
        names = sorted(mentioned.intersection(defined).difference(name for _, name in _MACRO.findall(stretch.listed)))
        yield from (os.fsdecode(defined[name]) for name in names)
        yield f"#include <{stretch.name}>"
        yield from (f"#undef {os.fsdecode(name)}" for name in names)


def macros_after(text: bytes) -> dict[bytes, bytes]:
    """The definitions that stand at the end of preprocessed text, by name."""
    last = {name: line for line, name in _MACRO.findall(text)}
    return {name: line for name, line in last.items() if line.startswith(b"#define")}


def code_in(text: bytes) -> bytes:
    """The lines of preprocessed text, without its line markers and macros."""
    return b"\n".join(filter(None, map(bytes.strip, _DIRECTIVE.sub(b"", b"\n" + text).split(b"\n"))))


def compilable(texts: Iterable[bytes]) -> bytes:
    """Pieces of preprocessed text, which clang reads in any order: with their places, but not how they were reached."""
    text = re.sub(rb"\n#(?:define|undef) .*", b"\n", b"\n".join(texts))
    return _CHANGE_OF_FILE.sub(lambda marker: marker[0][:-2], text)
