"""Finds a source file's preambles: the runs of directives at its start that could be precompiled.

    // a.hip                    // a.h                          preambles of a.hip, shortest first
    #include "a.h"              #pragma once                    1. nothing but clang's forced wrapper header
    #include <map>              #include <hip/hip_runtime.h>    2. <hip/hip_runtime.h>, seen through a.h
    ...                         ...                             3. "a.h"
                                                                4. "a.h" <map>

Clang is told to skip the source's own directives. Those seen through a header are met again, so they must be guarded.
"""

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from hipcc_py.driver.compile.passes.cc1 import Cc1

from .directives import Directive, guards_whole_file, leading_directives, split_guard
from .toolchain_headers import LISTED, STANDARD, ToolchainFolders, toolchain_folders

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
    macros: tuple[str, ...]  # its guard, and any that it defines before that end


class Preamble(NamedTuple):
    forced: tuple[str, ...]
    lines: tuple[Line, ...] = ()
    skip: int = 0  # how many bytes of the source it stands for
    outer_headers: tuple[OuterHeader, ...] = ()
    is_listed: bool = True  # it holds nothing but macros and the headers of the closed list

    @property
    def text(self) -> bytes:
        return os.fsencode("".join(f"{line.text}\n" for line in self.lines))

    @property
    def title(self) -> str:
        return next((line.name for line in reversed(self.lines) if line.text.startswith("#include")), self.forced[-1])

    @property
    def folder(self) -> str | None:
        return next((line.beside for line in self.lines if line.beside), None)


class _IncludePath(NamedTuple):
    """Where we expect clang to find a header. Making the precompiled header shows whether it does."""

    quote_folders: list[str]
    angle_folders: list[str]
    toolchain: ToolchainFolders

    def every(self, name: str) -> list[str]:
        return list(filter(os.path.isfile, (os.path.join(folder, name) for folder in self.angle_folders)))


def find_preambles(cc1: Cc1, hip_path: str) -> list[Preamble]:
    preambles: list[Preamble] = []
    for preamble in _walk(cc1, _IncludePath(cc1.quote_folders, cc1.angle_folders, toolchain_folders(cc1, hip_path))):
        if len(preambles) == MAX_PREAMBLES or len({line.beside for line in preamble.lines} - {None}) > 1:
            break
        preambles.append(preamble)
    return preambles


def forced_preambles(cc1: Cc1) -> list[Preamble]:
    """Clang's wrapper header, and then all the headers of -include if there are more."""
    forced = tuple(cc1.values("-include"))
    return [Preamble(forced[:1]), Preamble(forced, is_listed=False)] if len(forced) > 1 else [Preamble(forced)]


def _walk(cc1: Cc1, search: _IncludePath) -> Iterator[Preamble]:
    yield from (forced := forced_preambles(cc1))
    preamble = forced[-1]
    for directive in leading_directives(_read(cc1.source)):
        origin = f"In file included from {cc1.source}:{directive.line_number}:"
        if directive.name in ("define", "undef"):
            line = Line(f"#{directive.name} {directive.operand}", origin)
        elif included := _include(directive, cc1.source, origin, search):
            line = included
            yield from _look_through(line, preamble, search)
        else:
            return
        is_listed = preamble.is_listed and (not line.header or _is_listed(line, search))
        preamble = Preamble(preamble.forced, (*preamble.lines, line), directive.end, (), is_listed)
        if line.header:
            yield preamble


def _look_through(outer: Line, preamble: Preamble, search: _IncludePath) -> Iterator[Preamble]:
    """The preambles that end inside a project's header, among the includes and macros that it starts with."""
    if not outer.header or outer.header in search.toolchain or len(preamble.outer_headers) == _MAX_DEPTH:
        return
    if len(search.every(outer.name)) > 1 and not outer.beside:
        return  # we might be looking through the wrong file
    guard, directives = split_guard(list(leading_directives(_read(outer.header))))
    around, macros = preamble.outer_headers, [guard] if guard else []
    for directive in directives:
        origin = f"{outer.origin}\nIn file included from {outer.header}:{directive.line_number}:"
        if directive.name == "define":  # clang meets it again, and the same definition twice is allowed
            macros.append(re.split(r"\W", directive.operand)[0])
            preamble = preamble._replace(lines=(*preamble.lines, Line(f"#define {directive.operand}", origin)))
            continue
        preamble = preamble._replace(outer_headers=(*around, OuterHeader(outer.header, tuple(macros))))
        line = _include(directive, outer.header, origin, search)
        if line is None or any(each.path == line.header for each in preamble.outer_headers):
            return
        yield from _look_through(line, preamble, search)
        if not _may_repeat(line, search):
            return
        is_listed = preamble.is_listed and _is_listed(line, search)
        preamble = preamble._replace(lines=(*preamble.lines, line), is_listed=is_listed)
        yield preamble


def _include(directive: Directive, includer: str, origin: str, search: _IncludePath) -> Line | None:
    if directive.name != "include" or directive.operand[:1] not in ('"', "<"):
        return None
    name, folder = directive.operand[1:-1], os.path.dirname(includer) or "."
    if directive.operand.startswith('"'):
        for place in (folder, *search.quote_folders):
            if os.path.isfile(path := os.path.join(place, name)):
                return Line(f'#include "{name}"', origin, path, folder if place is folder else None)
    found = search.every(name)
    # Found by the same search as with angle brackets, so files that spell it either way share a preamble.
    return Line(f"#include <{name}>", origin, found[0]) if found and ">" not in name else None


def _is_listed(line: Line, search: _IncludePath) -> bool:
    return line.name in LISTED and line.text.endswith(">") and (line.header or "") in search.toolchain


def _may_repeat(line: Line, search: _IncludePath) -> bool:
    """Whether including a header a second time changes nothing, as the standards promise for theirs."""
    return (line.name in STANDARD and _is_listed(line, search)) or _is_guarded(line.header or "")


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
