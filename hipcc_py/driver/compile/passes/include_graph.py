"""Reads the includes of one pass, from `-dependency-dot`, which drops the slash that a path starts with."""

import os
import re
from collections.abc import Iterable

from hipcc_py.bundler.base.binary import map_file


class IncludeGraph:
    def __init__(self, dot: str) -> None:
        labels = re.findall(r'(header_\d+) \[ shape="box", label="(.*)"\]', dot)
        self._labels = {node: re.sub(r"\\(.)", r"\1", label) if "\\" in label else label for node, label in labels}
        self._dot = dot

    def has(self, path: str) -> bool:
        return path.lstrip("/") in self._labels.values()

    def files(self) -> set[str]:
        """A label may stand for a relative path and for an absolute one. One that stands for neither stays."""
        found = set()
        for label in self._labels.values():
            relative = label.removeprefix("./")
            found.update(list(filter(os.path.isfile, (relative, f"/{label}"))) or [label])
        return found

    def edges(self) -> dict[str, list[str]]:
        """What each file includes, by their labels."""
        includes: dict[str, list[str]] = {label: [] for label in self._labels.values()}
        for includer, included in re.findall(r"(header_\d+) -> (header_\d+)", self._dot):
            if includer in self._labels and included in self._labels:
                includes[self._labels[includer]].append(self._labels[included])
        return includes


def read_include_graph(path: str) -> IncludeGraph:
    return IncludeGraph(os.fsdecode(bytes(map_file(path))))


def add_to_include_graph(path: str, files: Iterable[str]) -> None:
    """For the files of a precompiled header, which clang leaves out."""
    labels = (file.lstrip("/").replace("\\", "\\\\") for file in files)
    with open(path, "a", errors="surrogateescape") as graph:
        graph.writelines(f'header_0{number} [ shape="box", label="{label}"];\n' for number, label in enumerate(labels))
