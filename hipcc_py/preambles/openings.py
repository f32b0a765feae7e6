"""The ways in which a source file opens: each is a run of directives that could be precompiled.

    // a.hip                    // a.h                      openings of a.hip, shortest first
    #include "a.h"              #pragma once                1. nothing but clang's forced wrapper header
    #include <map>              #include <hip/hip_runtime.h>    2. <hip/hip_runtime.h>, seen through a.h
    ...                         ...                         3. "a.h"
                                                            4. "a.h" <map>

Clang is told to skip the source's own directives. Those seen through a header are met again, so they must be guarded.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

from .directives import Directive, guards_whole_file, leading_directives, split_guard
from .passes import Pass

MAX_OPENINGS = 24
_MAX_DEPTH = 4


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


def find_openings(each_pass: Pass) -> list[Opening]:
    openings: list[Opening] = []
    for opening in _walk(each_pass):
        if len(openings) == MAX_OPENINGS or len({line.beside for line in opening.lines} - {None}) > 1:
            break
        openings.append(opening)
    return openings


def _walk(each_pass: Pass) -> Iterator[Opening]:
    opening = Opening(tuple(each_pass.forced[:1]))
    yield opening
    if len(each_pass.forced) > 1:
        opening = Opening(tuple(each_pass.forced), is_standard=False)
        yield opening
    for directive in leading_directives(_read(each_pass.source)):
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
    guard, directives = split_guard(list(leading_directives(_read(outer.header))))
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


def _include(directive: Directive, includer: str, origin: str, each_pass: Pass) -> Line | None:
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
    directives = list(leading_directives(text))
    guard, rest = split_guard(directives)
    if guard is None:
        return len(rest) < len(directives)
    return guards_whole_file(guard, text)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(1 << 20)
