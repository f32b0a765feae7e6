"""Makes the symbol graph of a whole program: each reference leads to the definition that the linker would pick."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .outline import Global, Outline, Trait

# LLVM inlines a GPU function of about 500 instructions. This leaves room for what we do not model.
SMALL_FUNCTION = 100
_MAX_INLINE_DEPTH = 32
# Lists what the host refers to, so that archive members get linked. It has no other use, and copies do no harm.
_HOST_REFERENCES = "__clang_gpu_used_external"


class Unsplittable(Exception):
    """The program must be linked whole. The argument says why."""


class Node(NamedTuple):
    unit: int
    name: str


class Graph:
    def __init__(self, units: Sequence[Outline]) -> None:
        self.units = units
        self._winners: dict[str, Node] = {}
        for weak in (False, True):  # a strong definition wins, or else the first
            for number, unit in enumerate(units):
                for name, each in unit.definitions.items():
                    if not each.traits & Trait.LOCAL and bool(each.traits & Trait.WEAK) == weak:
                        self._winners.setdefault(name, Node(number, name))
        # Such a caller inlines a function that has no other, so what it does depends on the partition.
        self._inlined_sizes: dict[Node, float] = {
            callee: math.inf
            for number, unit in enumerate(units)
            for each in unit.definitions.values()
            if each.traits & Trait.INLINES_LITTLE
            for callee in self._resolve(number, each.calls)
        }

    def __getitem__(self, node: Node) -> Global:
        return self.units[node.unit].definitions[node.name]

    def exported(self) -> list[Node]:
        """The definitions that the code object keeps whether or not anything refers to them, in link order."""
        nodes = (Node(number, name) for number, unit in enumerate(self.units) for name in unit.definitions)
        return [node for node in nodes if self[node].traits & Trait.EXPORTED and self._winners[node.name] == node]

    def retained(self, unit: int) -> list[Node]:
        """What comes along, used or not, into any partition that has this unit as an input."""
        outline = self.units[unit]
        kept = self._resolve(unit, [name for name in outline.kept if name != _HOST_REFERENCES])
        return [
            *(node for node in kept if not self[node].traits & Trait.EXPORTED),
            *self._resolve(unit, outline.constructors),
        ]

    def callees(self, node: Node) -> list[Node]:
        return list(self._resolve(node.unit, self[node].calls))

    def addressed(self, node: Node) -> list[Node]:
        return list(self._resolve(node.unit, self[node].addresses))

    def gets_inlined(self, node: Node) -> bool:
        """Whether a function should vanish into its callers, so that a copy of it changes nothing."""
        return bool(self[node].traits & Trait.ALWAYS_INLINE) or self._inlined_size(node, 0) <= SMALL_FUNCTION

    def _inlined_size(self, node: Node, depth: int) -> float:
        if node not in self._inlined_sizes:
            self._inlined_sizes[node] = math.inf  # what a recursive call finds
            each = self[node]
            if each.size <= SMALL_FUNCTION and depth < _MAX_INLINE_DEPTH and not each.traits & Trait.NEVER_INLINE:
                inner = sum(self._inlined_size(callee, depth + 1) for callee in self.callees(node))
                self._inlined_sizes[node] = each.size + inner
        return self._inlined_sizes[node]

    def _resolve(self, unit: int, names: Sequence[str]) -> Iterator[Node]:
        outline = self.units[unit]
        for name in names:
            if name in outline.definitions and outline.definitions[name].traits & Trait.LOCAL:
                yield Node(unit, name)
            elif name in self._winners:
                yield self._winners[name]
            elif name not in outline.optional:
                raise Unsplittable(f"{name} is undefined")
