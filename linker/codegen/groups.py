"""Finds which kernels and variables must have their code generated together.

Each exported definition is a root. Walking from the roots, a definition is one of three kinds:

- **copied** into every group that reaches it: small functions, LDS, and constants whose address means nothing;
- **shared** by name, as the optimiser assumes nothing about it: kernels, and variables that the host can write;
- **unique**, which is everything else. Roots that reach the same one join one group.

So a file static is never duplicated, which would silently lose its stores. Two more things tie roots together.
Function pointers: a caller's registers are sized for every function that it might call, but only within one module.
Constructors: the runtime runs one kernel for all of them.
"""

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from .outline import Trait
from .symbol_graph import Graph, Node, Unsplittable

# HIP's headers put these in every unit. Each unit may use its own, so that not all depend on the first.
_IN_EVERY_UNIT = ("__assert_fail", "__assertfail")
_POINTERS, _CONSTRUCTORS, _LDS_IN_CALLS = "function pointers", "constructors", "LDS in called functions"


class Group(NamedTuple):
    roots: list[Node]  # in link order
    units: set[int]  # whose bitcode it needs
    size: int  # in instructions
    inlined: set[Node]  # the functions that it copies, expecting them to vanish


def find_groups(graph: Graph, copy_all: bool, lds_is_module_wide: bool) -> list[Group]:
    """`copy_all` copies larger functions too: the code is as valid, but may differ from a whole-program link's."""
    walk = _Grouping(graph, copy_all)
    roots = [*graph.exported(), *(node for unit in range(len(graph.units)) for node in graph.retained(unit))]
    for root in dict.fromkeys(roots):
        walk.visit(root)
    if not copy_all:
        if _LDS_IN_CALLS in walk.claims and lds_is_module_wide:
            raise Unsplittable("a called function uses LDS, which this LLVM then reserves in every kernel")
        if _POINTERS in walk.claims:
            for root in walk.real_callers:
                walk.claim(_POINTERS, root)  # any function that is left may set the registers of an indirect call

    members: dict[Node, list[Node]] = {}
    for root in sorted(walk.units):
        members.setdefault(walk.leader(root), []).append(root)
    return list(map(walk.group_of, members.values()))


class _Grouping:
    """A unique definition is walked once, by the first root that reaches it, so the time is linear."""

    def __init__(self, graph: Graph, copy_all: bool) -> None:
        self._graph, self._copy_all = graph, copy_all
        self._leaders: dict[Node, Node] = {}
        self.claims: dict[Hashable, Node] = {}
        self.units: dict[Node, set[int]] = {}
        self.sizes: dict[Node, int] = {}
        self.real_callers: dict[Node, None] = {}
        self._inlined: dict[Node, set[Node]] = {}

    def group_of(self, roots: list[Node]) -> Group:
        units = {unit for root in roots for unit in self.units[root]}
        inlined = {node for root in roots for node in self._inlined[root]}
        return Group(roots, units, sum(self.sizes[root] for root in roots), inlined)

    def visit(self, root: Node) -> None:
        graph = self._graph
        units = self.units[root] = set()
        self.sizes[root] = 0
        seen: set[tuple[Node, bool]] = set()
        pending = [(root, False)]
        while pending:
            node, in_call = pending.pop()
            traits = graph[node].traits
            in_call |= bool(traits & Trait.FUNCTION) and not graph.gets_inlined(node)
            if (node, in_call) in seen or ((node == root or not self._is_copied(node)) and not self.claim(node, root)):
                continue
            seen.add((node, in_call))
            self.sizes[root] += graph[node].size
            if node.unit not in units:
                units.add(node.unit)
                pending += ((each, False) for each in self._take_retained(node.unit, root))
            pending += ((each, in_call) for each in self._follow(node, root, in_call))
        functions = (node for node, _ in seen if graph[node].traits & Trait.FUNCTION and not self._copy_all)
        self._inlined[root] = set(filter(self._is_copied, functions))

    def claim(self, thing: Hashable, root: Node) -> bool:
        """Tie a root to whichever claimed the thing first. True if that is this call."""
        if thing not in self.claims:
            self.claims[thing] = root
            return True
        first, second = sorted((self.leader(self.claims[thing]), self.leader(root)))
        self._leaders[second] = first
        return False

    def leader(self, root: Node) -> Node:
        while (above := self._leaders.get(root, root)) != root:
            self._leaders[root] = root = self._leaders.get(above, above)
        return root

    def _take_retained(self, unit: int, root: Node) -> list[Node]:
        if self._graph.units[unit].constructors:
            self.claim(_CONSTRUCTORS, root)
        retained = self._graph.retained(unit)
        return retained if retained and self.claim(("retained", unit), root) else []

    def _follow(self, node: Node, root: Node, in_call: bool) -> Iterator[Node]:
        graph = self._graph
        traits = graph[node].traits
        if traits & Trait.ALIAS:
            raise Unsplittable(f"{node.name} is an alias")
        if traits & Trait.CALLS_INDIRECTLY:
            self.claim(_POINTERS, root)
        if in_call:
            self.real_callers[root] = None
        for callee in graph.callees(node):
            if not (self._copy_all and callee.name in _IN_EVERY_UNIT and self._has_own(node.unit, callee)):
                yield callee
        for other in graph.addressed(node):
            its = graph[other].traits
            if its & Trait.FUNCTION:
                self.claim(_POINTERS, root)
            if its & Trait.LDS and in_call and not self._copy_all:
                self.claim(_LDS_IN_CALLS, root)
            if not (its & Trait.EXPORTED and its & (Trait.KERNEL | Trait.HOST_WRITES)):
                yield other
        if in_call and not self._copy_all and graph.units[node.unit].optional.intersection(graph[node].addresses):
            self.claim(_LDS_IN_CALLS, root)  # dynamic LDS, which nothing defines

    def _has_own(self, unit: int, callee: Node) -> bool:
        return callee.name in self._graph.units[unit].definitions and bool(self._graph[callee].traits & Trait.WEAK)

    def _is_copied(self, node: Node) -> bool:
        traits = self._graph[node].traits
        if traits & Trait.EXPORTED:
            return False
        if traits & Trait.FUNCTION:
            return self._copy_all or self._graph.gets_inlined(node)
        return bool(traits & (Trait.LDS | Trait.MERGEABLE))
