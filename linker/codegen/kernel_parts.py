"""Divides the kernels of an optimised module among parts, whose code can be generated side by side.

The optimiser is done, so a copy of a local function compiles to the same code in every part. All that has an identity
stays in the first part, with the kernels that reach it: public functions, and variables that are not only read.
"""

import heapq
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from .outline import Outline, Trait
from .symbol_graph import Unsplittable

PART_SIZE = 20_000  # in instructions, which take about two seconds
_MOST_PARTS = 16
_CODE = Trait.KERNEL | Trait.FUNCTION
_PRIVATE = Trait.LOCAL | Trait.LDS  # each kernel has its own LDS, whatever the linkage


class Part(NamedTuple):
    functions: list[str]
    variables: list[str]
    public: list[str]  # those of both that are not local


def plan_parts(outline: Outline) -> list[Part]:
    _require_independent_kernels(outline)
    definitions = outline.definitions
    public = [name for name, each in definitions.items() if not each.traits & _PRIVATE]
    reaches = {name: _reach(outline, [name]) for name in public if definitions[name].traits & Trait.KERNEL}
    movable = {name: reach for name, reach in reaches.items() if all(_may_move(outline, each) for each in reach)}
    shares = [_reach(outline, [*(name for name in public if name not in movable), *outline.kept]) - movable.keys()]
    total = sum(each.size for each in definitions.values())
    shares += [set() for _ in range(1, min(total // PART_SIZE, len(movable), _MOST_PARTS))]
    loads = sorted((sum(definitions[name].size for name in share), number) for number, share in enumerate(shares))
    for name in sorted(movable, key=lambda name: -definitions[name].size):
        load, number = loads[0]
        shares[number] |= movable[name]
        heapq.heapreplace(loads, (load + definitions[name].size, number))
    return [_part(outline, share) for share in shares]


def _require_independent_kernels(outline: Outline) -> None:
    """With these, a kernel's registers or LDS depend on the rest of its module."""
    if outline.untried or outline.constructors:
        raise Unsplittable(f"it has {outline.untried or 'constructors'}")
    for name, each in outline.definitions.items():
        addressed = [outline.definitions[other].traits for other in each.addresses if other in outline.definitions]
        if each.traits & (Trait.CALLS_INDIRECTLY | Trait.ALIAS) or any(traits & _CODE for traits in addressed):
            raise Unsplittable("it has function pointers")
        uses_lds = outline.optional.intersection(each.addresses) or any(traits & Trait.LDS for traits in addressed)
        if uses_lds and not each.traits & Trait.KERNEL:
            raise Unsplittable(f"{name} uses LDS")
    try:  # what a recursive function needs depends on which of its callers comes first
        TopologicalSorter({name: each.calls for name, each in outline.definitions.items()}).prepare()
    except CycleError:
        raise Unsplittable("it has recursion") from None


def _reach(outline: Outline, roots: list[str]) -> set[str]:
    """The definitions that must be in one part with the roots. A public variable is found by its name."""
    reached, pending = set[str](), [name for name in roots if name in outline.definitions]
    while pending:
        if (name := pending.pop()) not in reached:
            reached.add(name)
            named = *outline.definitions[name].calls, *outline.definitions[name].addresses
            known = ((each, outline.definitions[each].traits) for each in named if each in outline.definitions)
            pending += (each for each, traits in known if traits & (_PRIVATE | _CODE))
    return reached


def _may_move(outline: Outline, name: str) -> bool:
    traits = outline.definitions[name].traits
    is_copied = traits & Trait.LOCAL and traits & (Trait.FUNCTION | Trait.MERGEABLE)
    return bool(is_copied or traits & (Trait.KERNEL | Trait.LDS))


def _part(outline: Outline, share: set[str]) -> Part:
    own = {name: each.traits for name, each in outline.definitions.items() if name in share}
    return Part(
        [name for name, traits in own.items() if traits & _CODE],
        [name for name, traits in own.items() if not traits & _CODE],
        [name for name, traits in own.items() if not traits & _PRIVATE],
    )
