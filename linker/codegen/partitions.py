"""Gathers groups into partitions: each is one run of the code generator, and one entry of the cache.

The plan depends on the inputs alone, never on the number of jobs or on the cache, so the output does not either.
"""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.binary import decode
from hipcc_py.linker.interface.cache_keys import key_of

from .groups import Group, find_groups
from .outline import Outline, Trait
from .symbol_graph import Graph, Unsplittable

# In instructions, of which lld compiles some 10,000 a second. Starting it costs as much as 500.
SMALLEST_WORTH_A_JOB = 5_000
LARGEST_WANTED = 12_000
_COST_OF_A_ROOT = 50
# A whole link merges the units' module flags, or refuses them. These do not shape a GPU's code.
_HARMLESS_FLAGS = (b"PIC Level", b"PIE Level", b"frame-pointer", b"uwtable", b"Dwarf Version")


class Partition(NamedTuple):
    units: list[int]  # the inputs, in link order
    foreign: list[str]  # what they export that another partition emits
    size: int
    must_inline: set[str]  # functions that other partitions copy too


def plan_partitions(units: Sequence[Outline], copy_all: bool, lds_is_module_wide: bool) -> list[Partition]:
    if untried := next((unit.untried for unit in units if unit.untried), None):
        raise Unsplittable(f"it has {untried}")
    flags = Counter(key for key, _ in {pair for unit in units for pair in unit.flags.items()})
    if differing := sorted(key for key, count in flags.items() if count > 1 and key not in _HARMLESS_FLAGS):
        raise Unsplittable(f"its units differ in {decode(differing[0])}")
    batches = list(_batches(find_groups(Graph(units), copy_all, lds_is_module_wide)))
    inlined = [{node for group in batch for node in group.inlined} for batch in batches]
    copies = Counter(node for nodes in inlined for node in nodes)
    partitions = []
    for batch, nodes in zip(batches, inlined, strict=True):
        inputs = sorted(set().union(*(group.units for group in batch)))
        own = {root.name for group in batch for root in group.roots}
        exported = (name for n in inputs for name, each in units[n].definitions.items() if each.traits & Trait.EXPORTED)
        must_inline = {node.name for node in nodes if copies[node] > 1}
        partitions.append(Partition(inputs, sorted(set(exported) - own), _cost(batch), must_inline))
    return partitions


def _batches(groups: list[Group]) -> Iterator[list[Group]]:
    """Spread large units and gather small ones, so that an edit of one unit moves no other's boundaries."""
    by_unit: dict[int, list[Group]] = {}
    for group in groups:
        by_unit.setdefault(group.roots[0].unit, []).append(group)
    gathered: list[Group] = []
    for own in by_unit.values():
        cost = _cost(own)
        if cost >= SMALLEST_WORTH_A_JOB:
            yield from _spread(own, math.ceil(cost / LARGEST_WANTED))
            continue
        gathered += own
        # A batch ends by a draw on a name of the unit's, at odds that give the wanted size on average.
        if int(key_of(own[0].roots[0].name), 16) % SMALLEST_WORTH_A_JOB < cost:
            yield gathered
            gathered = []
    if gathered:
        yield gathered


def _spread(groups: list[Group], count: int) -> list[list[Group]]:
    batches: list[list[Group]] = [[] for _ in range(min(count, len(groups)))]
    loads = [(0, number) for number in range(len(batches))]
    for group in sorted(groups, key=lambda group: -group.size):
        load, number = loads[0]
        batches[number].append(group)
        heapq.heapreplace(loads, (load + _cost([group]), number))
    return batches


def _cost(groups: Sequence[Group]) -> int:
    return sum(group.size + _COST_OF_A_ROOT * len(group.roots) for group in groups)
