"""Finds globals whose order of initialisation has changed, where that can matter.

A precompiled header yields its globals namespace by namespace, and not in the order of the source.
"""

from collections.abc import Iterator
from itertools import combinations

from hipcc_py.bundler.llvm.ir_text import IrModule

_OUTSIDE = ""  # stands for all that other units' code can reach
_HARMLESS = ("llvm.", "__cxa_atexit", "__dso_handle", "__gxx_personality", "__clang_call_terminate")
_LISTS_OTHERS = ("_GLOBAL__", "__tls_init")


def swapped_initialisers(plain: IrModule, other: IrModule) -> Iterator[tuple[str, str]]:
    """Each pair that `other` runs the other way round, and whose code reaches something in common."""
    before = _initialisers(plain)
    places = {name: place for place, name in enumerate(_initialisers(other))}
    common = [name for name in before if name in places]
    if common == sorted(common, key=places.__getitem__):
        return
    for first, second in combinations(common, 2):
        if places[first] > places[second] and _reach(before[first], plain) & _reach(before[second], plain):
            yield first, second


def _initialisers(module: IrModule) -> dict[str, str]:
    """The functions that run at start-up, in order, by the variable that each sets or else by their own name."""
    roots = [*module.list_of("llvm.global_ctors"), *module.list_of("llvm.global_dtors"), "__tls_init"]
    found = {}
    for root in filter(None, map(module.functions.get, roots)):
        run = root.uses().calls if root.name.startswith(_LISTS_OTHERS) else [root.name]
        for name in run:
            named = [each for each in module.functions[name].uses().symbols if _is_mutable(each, module)]
            is_numbered = name.startswith("__cxx_global_var_init") and named
            found[" and ".join(named) if is_numbered else name] = name
    return found


def _reach(function: str, module: IrModule) -> set[str]:
    reached, seen, pending = set(), {function}, [module.functions[function]]
    while pending:
        each = pending.pop()
        uses = each.uses()
        if not each.body or uses.calls_indirectly or b"asm" in uses.tokens:
            reached.add(_OUTSIDE)
        for name in uses.symbols:
            if _is_mutable(name, module):
                reached |= {name} if b"internal" in module.variables[name].words else {name, _OUTSIDE}
            elif (
                name in uses.calls and name in module.functions and name not in seen and not name.startswith(_HARMLESS)
            ):
                seen.add(name)
                pending.append(module.functions[name])
    return reached


def _is_mutable(name: str, module: IrModule) -> bool:
    return name in module.variables and module.variables[name].kind == b"global" and not name.startswith(_HARMLESS)
