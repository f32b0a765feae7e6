"""Tells whether the headers that were precompiled are still what clang would find and read.

Two things can change. A header's contents: a project's are hashed, as dates and sizes can be kept. And the search:
a new file may shadow a header, or answer a `__has_include`. So we also record, for every folder that a search could
have looked in, which of the names that were searched for are there.
"""

import os
import re
import time
from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from hipcc_py.bundler.base.binary import words_in
from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.linker.interface.cache_keys import Stamp, digest, stamp
from hipcc_py.toolchain.layouts import listing

from .candidates import Preamble

_OPERAND = rb'[<"]([\w.+/ -]{1,200})[>"]'
_DIRECTIVE = rb"#[ \t]*(?:include|import|embed|if|elif|define)(?:.*\\\r?\n)*.*"
_CLOCK_TICK_NS = 2_000_000_000  # of the coarsest file systems: a stamp this young may not show the next change


class Snapshot(NamedTuple):
    files: dict[str, Stamp | str | None]  # a stamp, or a digest
    searched: tuple[str, ...]  # the paths that were searched for
    names: frozenset[str]  # each part of each of those
    folders: dict[str, tuple[Stamp | None, frozenset[str]]]  # its stamp, and which of `names` it held
    identifiers: bytes  # every one in the headers, between spaces

    def mentions(self, identifier: str) -> bool:
        return b" %b " % os.fsencode(identifier) in self.identifiers

    def sees(self, option: str, value: str) -> bool:
        """Whether the headers could tell that this macro is defined, or that this folder is searched."""
        if option == "-D":
            return self.mentions(value.partition("=")[0])
        starts = {*listing(value), ".", ".."}
        return any(os.path.isfile(f"{value}/{path}") for path in self.searched if path.partition("/")[0] in starts)

    def still_holds(self) -> bool:
        return all(
            known == (_digest_of(path) if isinstance(known, str) else stamp(path)) for path, known in self.files.items()
        ) and all(
            (known and known == stamp(folder)) or self.names.intersection(listing(folder)) == held
            for folder, (known, held) in self.folders.items()
        )


def take_snapshot(headers: Mapping[str, bytes], preamble: Preamble, each_pass: Pass) -> Snapshot:
    """`headers` maps paths to contents."""
    searched = [*filter(None, [preamble.folder]), *each_pass.quote_folders, *each_pass.angle_folders]
    searched += ["."] if len(preamble.forced) > 1 else []
    roots = {*searched, *(os.path.dirname(path) or "." for path in headers)}
    operands, words = zip(*map(_vocabulary, (preamble.text, *headers.values())), strict=True)
    flags = os.fsencode("\n".join(each_pass.shared))  # a -D may name a header
    wanted = set(map(os.fsdecode, set(re.findall(_OPERAND, flags)).union(*operands)))
    # An include may be spelt by a macro, so take what was found too.
    wanted |= {path[len(root) + 1 :] for root in searched for path in headers if path.startswith(f"{root}/")}
    wanted |= set(each_pass.forced)
    names = frozenset(part for path in wanted for part in path.split("/"))
    below = {os.path.dirname(path) for path in wanted}
    folders = {}
    for folder in roots | {each for root in roots for path in below for each in _descend(root, path)}:
        folders[folder] = _settled(stamp(folder)), names.intersection(listing(folder))
    files = {
        path: (path in each_pass.toolchain and _settled(stamp(path))) or digest(text) for path, text in headers.items()
    }
    return Snapshot(dict(files), tuple(wanted), names, folders, b" %b " % b" ".join(set().union(*words)))


@cache  # a call's snapshots have most headers in common
def _vocabulary(text: bytes) -> tuple[list[bytes], set[bytes]]:
    """The paths that a header's directives name, and all its words."""
    return re.findall(_OPERAND, b"\n".join(re.findall(_DIRECTIVE, text))), words_in(text)


def _descend(root: str, path: str) -> Iterable[str]:
    """The folders on the way from `root` along `path`, as far as they exist."""
    root = "/" if os.path.isabs(path) else root
    for part in filter(None, path.split("/")):
        if not os.path.isdir(root := os.path.join(root, part)):
            return
        yield root


def _settled(known: Stamp | None) -> Stamp | None:
    return known if known and known[0] < time.time_ns() - _CLOCK_TICK_NS else None


def _digest_of(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return digest(file.read())
    except OSError:
        return None
