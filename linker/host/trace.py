"""Reads a host linker's own account of the files and archive members that it took.

| linker | a member in `--trace`                   | archives that gave nothing |
|--------|-----------------------------------------|----------------------------|
| GNU ld | `(lib.a)m.o`; a thin one, by path alone | in the trace               |
| gold   | `lib.a(m.o)`; never a bitcode member    | in `--dependency-file`     |
| lld    | `lib.a(m.o)`                            | in `--dependency-file`     |
| mold   | `trace: lib.a(m.o)`, taken or not       | in `--dependency-file`     |
"""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from hipcc_py.bundler.base.depfiles import linker_inputs
from hipcc_py.linker.inputs.inputs import Inputs
from hipcc_py.linker.inputs.objects import InputFile

from .ambiguous_members import Ambiguity

_LTO_OBJECT = re.compile(r".*(/lto-llvm-\w+|\.ltrans\d*|\.lto|\.debug\.temp)\.o")


class Trace:
    """One run's account. `taken` is in link order; an `Ambiguity` stands where its members belong."""

    def __init__(self, inputs: Inputs, mold_map: str = "") -> None:
        self._inputs = inputs
        self._in_mold_map = set(re.findall(r"^(?: +\w+){3} +(.*\)):\(", mold_map, re.MULTILINE))
        self._by_name: dict[str, dict[str, list[InputFile]]] = {}
        self._mentions: Counter[tuple[str, str] | InputFile] = Counter()
        self.read: dict[str, None] = {}
        """Every file that the linker opened, in order."""

    def add_line(self, line: str) -> bool:
        """Take note of one line of output. False if it is not part of the trace."""
        if line.startswith("trace: "):
            line = line.removeprefix("trace: ")
            if line.endswith(")") and line not in self._in_mold_map:
                return True
        line = re.sub(r"^-l\S+ \((.*)\)$", r"\1", line)  # binutils before 2.32
        if os.path.isfile(line):
            self.read[line] = None
            if self._inputs.members(line) is None:
                self._mentions[self._inputs.object(line)] += 1
            return True
        if _LTO_OBJECT.fullmatch(line):  # gone by now
            return True
        for archive, member in _splits(line):
            if os.path.isfile(archive) and self._named(archive, member):
                self.read[archive] = None
                self._mentions[archive, member] += 1
                return True
        return False

    def add_dependency_file(self, text: str) -> None:
        self.read = dict.fromkeys([*linker_inputs(text), *self.read])

    @property
    def taken(self) -> Iterator[InputFile | Ambiguity]:
        for mention, count in self._mentions.items():
            if isinstance(mention, InputFile):
                yield mention
            elif len(namesakes := self._named(*mention)) <= count:
                yield from namesakes
            else:
                yield Ambiguity(mention[0], namesakes, count)

    def unreported(self, hides_bitcode: bool) -> Iterator[InputFile | Ambiguity]:
        """Device-only objects, whose stand-in is an empty script, and whatever gold or mold gave to the LTO plugin."""
        for path in self.read:
            members = self._inputs.members(path)
            if members is None:
                file = self._inputs.object(path)
                if file.is_bare_bundle or (hides_bitcode and file.has_host_bitcode):
                    yield file
            elif hides_bitcode and (hidden := [file for _, file in members if file.has_host_bitcode]):
                yield Ambiguity(path, hidden)

    def _named(self, archive: str, member: str) -> list[InputFile]:
        if archive not in self._by_name:
            names = self._by_name[archive] = {}
            for name, file in self._inputs.members(archive) or ():
                keys = {name}
                if file.place.offset == 0:  # gold names a thin member by its path from the working folder
                    keys.add(os.path.normpath(file.place.path))
                for key in keys:
                    if file not in names.setdefault(key, []):
                        names[key].append(file)
        return self._by_name[archive].get(member) or self._by_name[archive].get(os.path.normpath(member), [])


def split_lines(trace: str, paths: Iterable[str]) -> list[str]:
    """A line end within one of these paths ends no line."""
    for path in paths:
        if "\n" in path:
            trace = trace.replace(path, path.replace("\n", "\0"))
    return [line.replace("\0", "\n") for line in trace.split("\n")]


def _splits(line: str) -> Iterator[tuple[str, str]]:
    """Every way to read a line as an archive and a member. Either may hold brackets of its own."""
    for place, char in enumerate(line):
        if char == ")" and line.startswith("("):
            yield line[1:place], line[place + 1 :]
        if char == "(" and line.endswith(")"):
            yield line[:place], line[place + 1 : -1]
