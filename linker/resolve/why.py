"""Gives `--hipcc-why` the shortest chain of references from the command line to a member, kernel or symbol."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import networkx

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import printable
from hipcc_py.linker.inputs.objects import InputFile

from .resolution import Resolution

_COMMAND_LINE = "the command line"


def explain(names: Sequence[str], resolution: Resolution) -> str:
    graph = _references(resolution)
    _add_unexplained_roots(graph, resolution.files)
    lines = []
    for name in names:
        found = list(_matches(name, resolution.files))
        for file, what in found:
            lines.append(f"{what} is in the link because:")
            lines += (f"  {step}" for step in _steps(networkx.shortest_path(graph, _COMMAND_LINE, file)[1:], graph))
            if what != file.name:
                lines.append(f"  {file.name} defines it")
        if not found:
            lines.append(f"{printable(name)} is not in the link: nothing linked has that name or defines it")
    return "".join(f"{line}\n" for line in lines)


def _references(resolution: Resolution) -> "networkx.DiGraph[InputFile | str]":
    """An edge leads to each archive member from the files that need it. Objects need no reason."""
    graph: networkx.DiGraph[InputFile | str] = networkx.DiGraph()
    graph.add_nodes_from([_COMMAND_LINE, *resolution.files])
    symbols = {file: file.host_symbols() for file in resolution.files}
    definers = {name: file for file in reversed(symbols) for name in symbols[file].weak}
    definers |= {name: file for file in reversed(symbols) for name in symbols[file].strong}
    for file in resolution.files:
        if not file.archive_path:
            graph.add_edge(_COMMAND_LINE, file)
        for name in sorted(symbols[file].undefined, reverse=True):
            if (definer := definers.get(name)) and definer.archive_path and definer not in resolution.reasons:
                graph.add_edge(file, definer, side="host", symbol=name)
    for file, (symbol, needer) in resolution.reasons.items():
        graph.add_edge(needer.file, file, side="device", symbol=symbol)
    return graph


def _add_unexplained_roots(graph: "networkx.DiGraph[InputFile | str]", files: Sequence[InputFile]) -> None:
    """Members that no object leads to were asked for by an option, unless another such member needs them."""
    reached = networkx.descendants(graph, _COMMAND_LINE)
    unexplained = graph.subgraph(set(files) - reached)
    parts = networkx.condensation(unexplained)
    sources = {file for part, count in parts.in_degree() if not count for file in parts.nodes[part]["members"]}
    graph.add_edges_from((_COMMAND_LINE, file) for file in files if file in sources)


def _steps(chain: Sequence[InputFile], graph: "networkx.DiGraph[InputFile | str]") -> Iterator[str]:
    if chain[0].archive_path:
        yield f"{chain[0].name} is taken for --whole-archive, -u, a linker script or a shared library"
    else:
        yield f"{chain[0].name} is on the command line"
    for user, definer in pairwise(chain):
        edge = graph.edges[user, definer]
        yield f"{user.name} needs the {edge['side']} symbol {demangle(edge['symbol'])} from {definer.name}"


def _matches(name: str, files: Sequence[InputFile]) -> Iterator[tuple[InputFile, str]]:
    """Files by any of their names; failing that, symbols, mangled or not, with or without their parameters."""
    path = os.path.normpath(name)
    if named := [file for file in files if path in _names(file)]:
        yield from ((file, file.name) for file in named)
        return
    for file in files:
        symbols = (*file.host_symbols().defined, *file.device_definitions())
        spelt = {demangle(symbol) for symbol in symbols if _spells(name, symbol)}
        yield from ((file, each) for each in sorted(spelt))


def _names(file: InputFile) -> set[str]:
    paths = {file.name, file.place.name, file.archive_path or file.name}
    return {spell(path) for path in paths for spell in (os.path.normpath, os.path.basename)}


def _spells(name: str, symbol: str) -> bool:
    if name in (symbol, symbol.partition(".")[0]):
        return True
    words = re.findall(r"\w+", re.split(r"[(<]", name)[0])
    if not words or (words[-1] not in symbol and "operator" not in name):  # spares demangling nearly everything
        return False
    text = demangle(symbol).replace("(anonymous namespace)::", "")
    bare = text.partition("(")[0]
    forms = (text, bare, bare.partition("<")[0])
    return any(f" {form}".endswith((f" {name}", f"::{name}")) for form in forms)
