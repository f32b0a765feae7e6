"""The ways in which a source file opens: each is a run of directives that could be precompiled.

    // a.hip                    // a.h                      openings of a.hip, shortest first
    #include "a.h"              #pragma once                1. nothing but clang's forced wrapper header
    #include <map>              #include <hip/hip_runtime.h>    2. <hip/hip_runtime.h>, seen through a.h
    ...                         ...                         3. "a.h"
                                                            4. "a.h" <map>

Clang is told to skip the source's own directives. Those seen through a header are met again, so they must be guarded.
"""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from .passes import Pass

MAX_OPENINGS = 24
_MAX_DEPTH = 4
_MAX_DIRECTIVES = 1000

# Only plain comments: clang warns of, or reads otherwise, a nested `/*`, a line splice or a bidirectional mark.
_PLAIN = rb"(?!\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]|\\[ \t]*\r?\n|\?\?/|\r(?!\n)|\0)"
_BLOCK_COMMENT = rb"/\*(?:(?!\*/|/\*)" + _PLAIN + rb"[\s\S])*\*/"
_LINE_COMMENT = rb"//(?:" + _PLAIN + rb"[^\n])*"
_DIRECTIVE = re.compile(
    rb"(?:[ \t\n]|\r\n|%b|%b\n)*" % (_BLOCK_COMMENT, _LINE_COMMENT)
    + rb"#[ \t]*(include|define|undef|pragma|ifndef)\b[ \t]*(?![ \t])"
    + rb'(<[^<>\n\\]+>|"[^"\n\\]+"|[ \t!#-&(-.0-\[\]-~]*(?![ \t]))'
    + rb"[ \t]*(?:%b[ \t]*)?(?:%b)?\r?\n" % (_BLOCK_COMMENT, _LINE_COMMENT)
)
_COMMENT_OR_LITERAL = rb"(?s)//[^\n]*|/\*.*?(?:\*/|\Z)|(\"(?:[^\"\\\n]|\\.)*\"?|'(?:[^'\\\n]|\\.){1,4}')"
_CONDITIONAL = rb"(?m)^[ \t]*#[ \t]*(if|el|endif)"


class Line(NamedTuple):
    """One directive of a preamble."""

    text: str
    origin: str  # how clang's diagnostics say where it stands
    header: str | None = None  # the file that it includes, as far as we can tell
    beside: str | None = None  # the including file's folder, if the header is found there


class Veil(NamedTuple):
    """A header that an opening looks through, and that clang still reads itself."""

    path: str
    guard: str | None  # None for `#pragma once`


class Opening(NamedTuple):
    forced: tuple[str, ...]
    lines: tuple[Line, ...] = ()
    skip: int = 0  # how many bytes of the source it stands for
    veils: tuple[Veil, ...] = ()
    is_standard: bool = True  # it holds nothing but macros and the headers of C, C++ and HIP

    @property
    def text(self) -> bytes:
        return os.fsencode("".join(f"{line.text}\n" for line in self.lines))

    @property
    def folder(self) -> str | None:
        return next((line.beside for line in self.lines if line.beside), None)


class _Directive(NamedTuple):
    name: str
    operand: str
    line_number: int
    end: int


def find_openings(each_pass: Pass) -> list[Opening]:
    openings: list[Opening] = []
    for opening in _walk(each_pass):
        if len(openings) == MAX_OPENINGS or len({line.beside for line in opening.lines} - {None}) > 1:
            break
        openings.append(opening)
    return openings


def without_comments(text: bytes) -> bytes:
    return re.sub(_COMMENT_OR_LITERAL, rb"\1 ", text)


def _walk(each_pass: Pass) -> Iterator[Opening]:
    opening = Opening(tuple(each_pass.forced[:1]))
    yield opening
    if len(each_pass.forced) > 1:
        opening = Opening(tuple(each_pass.forced), is_standard=False)
        yield opening
    for directive in _leading_directives(_read(each_pass.source)):
        origin = f"In file included from {each_pass.source}:{directive.line_number}:"
        if directive.name in ("define", "undef"):
            line = Line(f"#{directive.name} {directive.operand}", origin)
        elif included := _include(directive, each_pass.source, origin, each_pass):
            line = included
            yield from _look_through(line, opening, each_pass)
        else:
            return
        is_standard = opening.is_standard and (not line.header or _is_standard(line, each_pass))
        opening = Opening(opening.forced, (*opening.lines, line), directive.end, (), is_standard)
        if line.header:
            yield opening


def _look_through(outer: Line, opening: Opening, each_pass: Pass) -> Iterator[Opening]:
    """The openings that end inside a project's header, among the includes that it starts with."""
    if not outer.header or each_pass.is_toolchain_header(outer.header) or len(opening.veils) == _MAX_DEPTH:
        return
    if len(_candidates(outer.text[10:-1], each_pass)) > 1 and not outer.beside:
        return  # we might be looking through the wrong file
    guard, directives = _split_guard(list(_leading_directives(_read(outer.header))))
    opening = opening._replace(veils=(*opening.veils, Veil(outer.header, guard)))
    for directive in directives:
        origin = f"{outer.origin}\nIn file included from {outer.header}:{directive.line_number}:"
        line = _include(directive, outer.header, origin, each_pass)
        if line is None or any(veil.path == line.header for veil in opening.veils):
            return
        yield from _look_through(line, opening, each_pass)
        if not _may_repeat(line, each_pass):
            return
        is_standard = opening.is_standard and _is_standard(line, each_pass)
        opening = opening._replace(lines=(*opening.lines, line), is_standard=is_standard)
        yield opening


def _include(directive: _Directive, includer: str, origin: str, each_pass: Pass) -> Line | None:
    if directive.name != "include" or directive.operand[:1] not in ('"', "<"):
        return None
    name, quoted = directive.operand[1:-1], directive.operand.startswith('"')
    folder = os.path.dirname(includer) or "."
    for place in [folder, *each_pass.quote_folders] if quoted else ():
        if os.path.isfile(path := os.path.join(place, name)):
            return Line(f'#include "{name}"', origin, path, folder if place is folder else None)
    found = _candidates(name, each_pass)
    # Found by the same search as with angle brackets, so files that spell it either way share a preamble.
    return Line(f"#include <{name}>", origin, found[0]) if found and ">" not in name else None


def _candidates(name: str, each_pass: Pass) -> list[str]:
    paths = (os.path.join(folder, name) for folder in (*each_pass.user_folders, *each_pass.toolchain_folders))
    return list(filter(os.path.isfile, paths))


def _is_standard(line: Line, each_pass: Pass) -> bool:
    name = line.text[10:-1]
    is_known = name.startswith(("hip/hip_", "sys/")) or "/" not in name
    return is_known and each_pass.is_toolchain_header(line.header or "")


def _may_repeat(line: Line, each_pass: Pass) -> bool:
    """Whether including a header a second time changes nothing, as the standards promise for theirs."""
    if _is_standard(line, each_pass) and "/" not in line.text:
        return True
    text = _read(line.header or "")
    directives = list(_leading_directives(text))
    guard, rest = _split_guard(directives)
    if guard is None:
        return len(rest) < len(directives)
    code, depth = without_comments(text), 0
    for match in re.finditer(_CONDITIONAL, code):
        if depth == 1 and match[1] != b"if":
            undone = re.search(rb"#\s*undef\s+%b\b" % guard.encode(), code)
            return match[1] == b"endif" and not code[match.end() :].strip() and not undone
        depth += {b"if": 1, b"el": 0, b"endif": -1}[match[1]]
    return False


def _split_guard(directives: list[_Directive]) -> tuple[str | None, list[_Directive]]:
    """A header's guard macro, and the directives that follow its guard, of either kind or both."""
    rest = [each for number, each in enumerate(directives) if number > 2 or each[:2] != ("pragma", "once")]
    if len(rest) > 1 and (rest[0].name, rest[1].name) == ("ifndef", "define"):
        guard = rest[0].operand
        if guard.isidentifier() and rest[1].operand in (guard, f"{guard} 1"):
            return guard, rest[2:]
    return None, rest


def _leading_directives(text: bytes) -> Iterator[_Directive]:
    position = 3 if text.startswith(b"\xef\xbb\xbf") else 0
    for _ in range(_MAX_DIRECTIVES):
        if (match := _DIRECTIVE.match(text, position)) is None:
            return
        position = match.end()
        line_number = text.count(b"\n", 0, match.start(1)) + 1
        yield _Directive(match[1].decode(), os.fsdecode(match[2].strip()), line_number, position)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(1 << 20)
