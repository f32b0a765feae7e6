"""Finds a source file's preambles: the runs of directives at its start that could be precompiled.

    // a.hip                    // a.h                          preambles of a.hip, shortest first
    #include "a.h"              #pragma once                    1. nothing but clang's forced wrapper header
    #include <map>              #include <hip/hip_runtime.h>    2. <hip/hip_runtime.h>, seen through a.h
    ...                         ...                             3. "a.h"
                                                                4. "a.h" <map>

Clang is told to skip the source's own directives. Those seen through a header are met again, so they must be guarded.
"""

import os
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.driver.compile.passes.toolchain_headers import LIBRARIES, LISTED, STANDARD

from .directives import Directive, guards_whole_file, leading_directives, split_guard

MAX_PREAMBLES = 64
_MAX_DEPTH = 4


class Line(NamedTuple):
    """One directive of a preamble."""

    text: str
    origin: str  # how clang's diagnostics say where it stands
    header: str | None = None  # the file that it includes, as far as we can tell
    beside: str | None = None  # the including file's folder, if the header is found there

    @property
    def name(self) -> str:
        return self.text.removeprefix("#include ")[1:-1]


class OuterHeader(NamedTuple):
    """A project's header in which a preamble ends. Clang still reads it."""

    path: str
    guard: str | None  # None for `#pragma once`


class Preamble(NamedTuple):
    forced: tuple[str, ...]
    lines: tuple[Line, ...] = ()
    skip: int = 0  # how many bytes of the source it stands for
    outer_headers: tuple[OuterHeader, ...] = ()
    is_listed: bool = True  # it holds nothing but macros and the headers of the closed list
    is_narrow: bool = (
        False  # it is precompiled without the project's -I and -D, and so serves files that differ in them
    )

    @property
    def text(self) -> bytes:
        return os.fsencode("".join(f"{line.text}\n" for line in self.lines))

    @property
    def has_library(self) -> bool:
        return self.is_listed and any(line.name in LIBRARIES for line in self.lines)

    @property
    def title(self) -> str:
        return next((line.name for line in reversed(self.lines) if line.text.startswith("#include")), self.forced[-1])

    @property
    def folder(self) -> str | None:
        return next((line.beside for line in self.lines if line.beside), None)


def find_preambles(each_pass: Pass) -> list[Preamble]:
    preambles: list[Preamble] = []
    for preamble in _walk(each_pass):
        if len(preambles) == MAX_PREAMBLES or len({line.beside for line in preamble.lines} - {None}) > 1:
            break
        preambles.append(preamble)
    return preambles


def forced_preambles(each_pass: Pass) -> list[Preamble]:
    """Clang's wrapper header, and then all the headers of -include if there are more."""
    wrapper, everything = Preamble(tuple(each_pass.forced[:1])), Preamble(tuple(each_pass.forced), is_listed=False)
    return [wrapper, everything] if len(each_pass.forced) > 1 else [wrapper]


def _walk(each_pass: Pass) -> Iterator[Preamble]:
    yield from (forced := forced_preambles(each_pass))
    preamble = forced[-1]
    for directive in leading_directives(_read(each_pass.source)):
        origin = f"In file included from {each_pass.source}:{directive.line_number}:"
        if directive.name in ("define", "undef"):
            line = Line(f"#{directive.name} {directive.operand}", origin)
        elif included := _include(directive, each_pass.source, origin, each_pass):
            line = included
            yield from _look_through(line, preamble, each_pass)
        else:
            return
        is_listed = preamble.is_listed and (not line.header or _is_listed(line, each_pass))
        preamble = Preamble(preamble.forced, (*preamble.lines, line), directive.end, (), is_listed)
        if line.header:
            yield preamble


def _look_through(outer: Line, preamble: Preamble, each_pass: Pass) -> Iterator[Preamble]:
    """The preambles that end inside a project's header, among the includes that it starts with."""
    if not outer.header or outer.header in each_pass.toolchain or len(preamble.outer_headers) == _MAX_DEPTH:
        return
    if len(_search(outer.name, each_pass)) > 1 and not outer.beside:
        return  # we might be looking through the wrong file
    guard, directives = split_guard(list(leading_directives(_read(outer.header))))
    preamble = preamble._replace(outer_headers=(*preamble.outer_headers, OuterHeader(outer.header, guard)))
    for directive in directives:
        origin = f"{outer.origin}\nIn file included from {outer.header}:{directive.line_number}:"
        line = _include(directive, outer.header, origin, each_pass)
        if line is None or any(each.path == line.header for each in preamble.outer_headers):
            return
        yield from _look_through(line, preamble, each_pass)
        if not _may_repeat(line, each_pass):
            return
        is_listed = preamble.is_listed and _is_listed(line, each_pass)
        preamble = preamble._replace(lines=(*preamble.lines, line), is_listed=is_listed)
        yield preamble


def _include(directive: Directive, includer: str, origin: str, each_pass: Pass) -> Line | None:
    if directive.name != "include" or directive.operand[:1] not in ('"', "<"):
        return None
    name, quoted = directive.operand[1:-1], directive.operand.startswith('"')
    folder = os.path.dirname(includer) or "."
    for place in [folder, *each_pass.quote_folders] if quoted else ():
        if os.path.isfile(path := os.path.join(place, name)):
            return Line(f'#include "{name}"', origin, path, folder if place is folder else None)
    found = _search(name, each_pass)
    # Found by the same search as with angle brackets, so files that spell it either way share a preamble.
    return Line(f"#include <{name}>", origin, found[0]) if found and ">" not in name else None


def _search(name: str, each_pass: Pass) -> list[str]:
    return list(filter(os.path.isfile, (os.path.join(folder, name) for folder in each_pass.angle_folders)))


def _is_listed(line: Line, each_pass: Pass) -> bool:
    is_named = line.name in LISTED or (line.name in LIBRARIES and each_pass.traits.precompiles_libraries)
    return is_named and line.text.endswith(">") and (line.header or "") in each_pass.toolchain


def _may_repeat(line: Line, each_pass: Pass) -> bool:
    """Whether including a header a second time changes nothing, as the standards promise for theirs."""
    if line.name in STANDARD and _is_listed(line, each_pass):
        return True
    return _is_guarded(line.header or "")


@cache  # each pass asks
def _is_guarded(header: str) -> bool:
    text = _read(header)
    directives = list(leading_directives(text))
    guard, rest = split_guard(directives)
    if guard is None:
        return len(rest) < len(directives)
    return guards_whole_file(guard, text)


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(1 << 20)
