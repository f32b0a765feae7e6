"""Reads and writes depfiles: the make rules in which a compiler or a linker lists the files that it read."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

_WORD = re.compile(r"(?:\\[^\n]|[^\s\\])+", re.ASCII)
_ESCAPE = re.compile(r"[\\$\x1c-\x1f]")  # with what only Python takes for a blank


class Depfile(NamedTuple):
    targets: str  # as written
    prerequisites: Sequence[str]  # the source first
    phony: Sequence[str] = ()  # those with an empty rule of their own, from -MP


def read_depfile(contents: bytes) -> Depfile:
    rule, *phony_rules = re.split(r"\n(?<!\\\n)", os.fsdecode(contents))  # in this order, the search is quick
    targets, *rest = re.split(r":(?=\s|$)", rule, maxsplit=1)
    phony = " ".join(each.removesuffix(":") for each in phony_rules)
    return Depfile(targets, _names("".join(rest)), _names(phony))


def write_depfile(depfile: Depfile) -> bytes:
    """Headers are sorted: the order in which they were read depends on the pass, and on what was precompiled."""
    first, rest = depfile.prerequisites[:1], set(depfile.prerequisites[1:])
    names = " \\\n  ".join(map(_escaped, [*first, *sorted(rest.difference(first))]))
    phony = "".join(f"{_escaped(name)}:\n" for name in sorted(set(depfile.phony)))
    return os.fsencode(f"{depfile.targets}: {names}\n{phony}")


def _names(text: str) -> list[str]:
    if not _ESCAPE.search(plain := text.replace("\\\n", " ")) and plain.isascii():
        return plain.split()  # a tenth of the time, for a thousand names
    return [re.sub(r"(\\+)([ #]?)", _unescaped, word).replace("$$", "$") for word in _WORD.findall(text)]


def _unescaped(match: "re.Match[str]") -> str:
    """Backslashes are doubled before a blank alone."""
    run, after = match.groups()
    return run[: len(run) // 2] + after if after == " " else run[len(after) :] + after


def _escaped(name: str) -> str:
    name = re.sub(r"(?<!\\)(\\*) ", r"\1\1\\ ", name) if " " in name else name
    return name.replace("#", r"\#").replace("$", "$$")


def linker_inputs(text: str) -> list[str]:
    """The files in a linker's depfile, where each has a rule of its own. Only some linkers escape names."""
    spellings = ((name, " ".join(_names(name))) for name in re.findall(r"(?m)^(.+):$", text))
    return [found for pair in spellings if (found := next(filter(os.path.isfile, pair), None))]


def without_input(text: str, spellings: Sequence[str]) -> str:
    """A linker's depfile without one of its files."""
    name = "|".join(map(re.escape, spellings))
    return re.sub(rf"(?m)^(?:{name}):\n\n?| (?:\\\n +)?(?:{name})", "", text)
