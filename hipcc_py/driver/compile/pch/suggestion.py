"""Finds the header that would gain most from being named, for `--hipcc-time`."""

import os

from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.driver.compile.passes.include_graph import IncludeGraph

from .precompiled import PrecompiledHeader
from .toolchain_headers import toolchain_folders


def heaviest_include(includes: IncludeGraph, base: PrecompiledHeader, cc1: Cc1, hip_path: str) -> str | None:
    """The project header that brings in the most bytes. One that only passes on another's gives way to that."""
    edges, toolchain = includes.edges(), toolchain_folders(cc1, hip_path)
    known = {path.lstrip("/") for path in base.snapshot.files}

    def weight(label: str) -> int:
        reached = [label]
        for each in reached:
            reached += [other for other in edges.get(each, []) if other not in known and other not in reached]
        return sum(map(os.path.getsize, filter(os.path.isfile, map(_path, reached))))

    chain = [cc1.source.lstrip("/")]
    while own := [each for each in edges.get(chain[-1], []) if _path(each) not in toolchain]:
        heaviest = max(own, key=weight)
        if heaviest in chain or (chain[1:] and weight(heaviest) < 0.9 * weight(chain[1])):
            break
        chain.append(heaviest)
    return _path(chain[-1]) if chain[1:] else None


def _path(label: str) -> str:
    return label if os.path.isfile(label) else f"/{label}"
