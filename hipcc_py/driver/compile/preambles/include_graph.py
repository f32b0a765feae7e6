"""Reads the includes of one pass, from `-dependency-dot`, which drops the slash that a path starts with."""

import re
from collections.abc import Sequence


class IncludeGraph:
    def __init__(self, dot: str) -> None:
        labels = re.findall(r'(header_\d+) \[ shape="box", label="(.*)"\]', dot)
        paths = {node: re.sub(r"\\(.)", r"\1", label) for node, label in labels}
        self._includes: dict[str, list[str]] = {path: [] for path in paths.values()}
        for includer, included in re.findall(r"(header_\d+) -> (header_\d+)", dot):
            if includer in paths and included in paths:
                self._includes[paths[includer]].append(paths[included])

    def has(self, path: str) -> bool:
        return path.lstrip("/") in self._includes

    def included_by(self, path: str) -> list[str]:
        return self._includes.get(path.lstrip("/"), [])

    def reached_from(self, paths: Sequence[str]) -> set[str]:
        reached: set[str] = set()
        pending = [path.lstrip("/") for path in paths]
        while pending:
            if (path := pending.pop()) not in reached:
                reached.add(path)
                pending += self._includes.get(path, ())
        return reached
