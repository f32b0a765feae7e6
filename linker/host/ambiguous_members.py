"""Tells which archive members were taken when the trace cannot: namesakes, and bitcode under gold or mold.

The linker is asked again, this time where a symbol came from that only one of the candidates defines.
"""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.inputs.unit_symbols import HANDLE

# Not lld's "lazy definition of", which includes members that were not taken.
_DEFINED = re.compile(r"^(.*): definition of (\S+)$", re.MULTILINE)


class Ambiguity(NamedTuple):
    archive: str
    candidates: list[InputFile]
    taken: int = 0  # how many of them, as far as the trace says


def settle(listed: Sequence[InputFile | Ambiguity], ask_linker: Callable[[list[str]], str]) -> list[InputFile]:
    """`listed`, with the members taken in place of each ambiguity. Those that touch no device code are dropped."""
    ambiguities = [
        each for each in listed if isinstance(each, Ambiguity) and any(map(_has_device_code, each.candidates))
    ]
    marks = {file: mark for ambiguity in ambiguities for file, mark in _distinguishing_symbols(ambiguity.candidates)}
    said = ask_linker(["--no-demangle", *(f"--trace-symbol={mark}" for mark in marks.values())]) if marks else ""
    origins: dict[str, str] = {}
    for origin, symbol in _DEFINED.findall(said):
        origins[symbol] = origins.get(symbol, "") + origin

    def members(ambiguity: Ambiguity) -> list[InputFile]:
        archive = os.path.basename(ambiguity.archive)
        sure = [file for file in ambiguity.candidates if archive in origins.get(marks.get(file, ""), "")]
        # Of members that define the same symbols, a linker takes the first.
        alike = [file for file in ambiguity.candidates if file not in marks]
        return sure + alike[: max(0, ambiguity.taken - len(sure))]

    relevant = set(map(id, ambiguities))
    files: list[InputFile] = []
    for each in listed:
        if isinstance(each, InputFile):
            files.append(each)
        elif id(each) in relevant:
            files += members(each)
    return list(dict.fromkeys(files))


def _has_device_code(file: InputFile) -> bool:
    with file.open() as contents:
        return bool(file.units) or any(contents.fat_binaries())


def _distinguishing_symbols(candidates: Sequence[InputFile]) -> Iterator[tuple[InputFile, str]]:
    symbols = {file: file.host_symbols() for file in candidates}
    definers = Counter(name for each in symbols.values() for name in each.defined)
    for file, each in symbols.items():
        # A strong one, if there is any: lld reports a weak definition only where it wins.
        names = (*sorted(each.strong), *sorted(each.weak))
        # No linker calls a common symbol a definition.
        if own := [name for name in names if definers[name] == 1 and not name.startswith(HANDLE)]:
            yield file, own[0]
