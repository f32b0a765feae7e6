"""Tells whether the headers that clang once read are what it would find now, where asking it would cost too much.

Two things can differ. A header's contents. And the search: a new file may shadow a header, or answer a `__has_include`.
So we also record, for every folder that a search could have looked in, which of the names in any directive are there.
"""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.folders import listing

from .digests import Digests

_OPERAND = rb'[<"]([\w.+/ -]{1,200})[>"]'
_DIRECTIVE = rb"#[ \t]*(?:include|import|embed|if|elif|define)(?:.*\\\r?\n)*.*"


class Snapshot(NamedTuple):
    files: dict[str, str | None]  # their digests
    names: frozenset[str]  # each part of each path that may have been searched for
    folders: dict[str, frozenset[str]]  # which of `names` each held

    def has_same_files(self, digests: Digests) -> bool:
        return all(known == digests.of(path) for path, known in self.files.items())

    def has_same_folders(self) -> bool:
        return all(self.names.intersection(listing(folder)) == held for folder, held in self.folders.items())


def take_snapshot(files: Collection[str], searched: Sequence[str], flags: Sequence[str], digests: Digests) -> Snapshot:
    """`searched` are the include folders. `flags` are the command's, and other text that may name a header."""
    directives = (line for path in files for line in re.findall(_DIRECTIVE, digests.text_of(path)))
    wanted = set(map(os.fsdecode, re.findall(_OPERAND, b"\n".join([*directives, *map(os.fsencode, flags)]))))
    # An include may be spelt by a macro, so take what was found too.
    wanted |= {path[len(root) + 1 :] for root in searched for path in files if path.startswith(f"{root}/")}
    names = frozenset(part for path in wanted for part in path.split("/"))
    roots = {*searched, *(os.path.dirname(path) or "." for path in files)}
    below = {os.path.dirname(path) for path in wanted}
    folders = roots.union(*(_descend(root, path) for root in roots for path in below))
    held = {folder: names.intersection(listing(folder)) for folder in folders}
    return Snapshot({path: digests.of(path) for path in files}, names, held)


def _descend(root: str, path: str) -> Iterator[str]:
    """The folders on the way from `root` along `path`, as far as they exist."""
    root = "/" if os.path.isabs(path) else root
    for part in filter(None, path.split("/")):
        if not os.path.isdir(root := os.path.join(root, part)):
            return
        yield root
