"""Finds which listed headers may be hoisted above a project's text: see `hoister.py`.

The change of order is allowed only once clang has shown that it changes nothing: not a token, a macro, the meaning of a
declaration, or a warning.
"""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from itertools import takewhile

from hipcc_py.bundler.base.binary import encode, words_in
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.llvm.ir_text import Function, Variable
from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.driver.compile.passes.toolchain_headers import LISTED, WRAPPER
from hipcc_py.linker.interface.cache_keys import digest, key_of
from hipcc_py.linker.interface.jobs import Outcome

from .candidates import Preamble
from .freshness import take_snapshot
from .hoisting import independence
from .hoisting.stretches import (
    Stretch,
    code_in,
    compilable,
    directives_for,
    is_self_contained,
    macros_after,
    read_stretches,
)
from .precompiled import Hoisting
from .trials import Declined, Trials, contents_of

_PREPROCESS = ("-E", "-dD")
LEAST_GAIN = 200_000  # bytes of preprocessed headers, which take about a tenth of a second
_MOST_OWN_TEXT = 4 << 20
_VERDICTS = "verdicts"


def examine(clang: Trials, listed: Preamble, store: Store, precompile: Callable[[Hoisting], str]) -> Hoisting:
    """What a preamble lets us hoist. `listed` is what it starts with anyway, and `precompile` gives a file."""
    at_hand = {line.name for line in listed.lines}
    plain, paths = clang.run(_PREPROCESS, ["-sys-header-deps"])
    if plain.status:
        raise Error("the headers cannot be preprocessed")
    headers = contents_of(paths)
    hoisting = Hoisting(take_snapshot(headers, clang.preamble, clang.each_pass))
    try:
        if any(b"push_macro" in text for path, text in headers.items() if path not in clang.each_pass.toolchain):
            raise Declined("a macro is saved by a pragma")  # which clang's output does not show
        wrapper, *stretches = read_stretches(plain.stdout, partial(_listed_name, clang.each_pass))
        fit = _self_contained(stretches)
        hoisting = hoisting._replace(may_grow=len(fit) == len(stretches) - 1 and is_self_contained(stretches[-1].own))
        declared = _declared(wrapper, _worthwhile(fit, at_hand), clang, store)
        hoisting = hoisting._replace(may_grow=hoisting.may_grow and len(declared) == len(fit))
        chosen = _worthwhile(stretches[: len(declared)], at_hand)
        hoisting = hoisting._replace(directives=tuple(directives_for(chosen, headers)))
        rest = [text for each in stretches[len(chosen) :] for text in (each.own, each.listed)]
        order = [wrapper.listed, *(each.listed for each in chosen), *(each.own for each in chosen), *rest]
        _require_same_text(hoisting, order, plain, clang)
        own = compilable([b"", *(each.own for each in chosen)])
        moved = _instantiations(own, set().union(*declared), precompile(hoisting), clang)
        hoisting = hoisting._replace(own_text=digest(code_in(own)), instantiations=moved)
    except Declined as reason:
        hoisting = hoisting._replace(refusal=str(reason))
    clang.require_unchanged(paths)
    return hoisting


def _listed_name(each_pass: Pass, path: str) -> str:
    names = (path.removeprefix(f"{folder}/") for folder in each_pass.angle_folders)
    name = next((name for name in names if name in LISTED or name == WRAPPER), "")
    return name if name and path in each_pass.toolchain else ""


def _self_contained(stretches: Sequence[Stretch]) -> list[Stretch]:
    found = list(takewhile(lambda each: each.name and is_self_contained(each.own), stretches))
    while sum(len(each.own) for each in found) > _MOST_OWN_TEXT:
        found.pop()
    return found


def _worthwhile(stretches: Sequence[Stretch], at_hand: Collection[str]) -> Sequence[Stretch]:
    if sum(len(each.listed) for each in stretches if each.name not in at_hand) < LEAST_GAIN:
        raise Declined("too few of them are independent of the project's text")
    return stretches


def _declared(wrapper: Stretch, stretches: Sequence[Stretch], clang: Trials, store: Store) -> list[set[bytes]]:
    """The names in each of the first stretches that are independent. It outlasts an edit after the last header."""
    text = independence.twice(wrapper, stretches)
    if (known := store.get(_VERDICTS, key := key_of(clang.each_pass.key, digest(text)))) is not None:
        return [set(line.split()) for line in known.splitlines()]
    outcome = clang.run_preprocessed(independence.DUMP, text)
    if outcome.status not in (0, 1):
        raise Error(f"clang ended with status {outcome.status}")
    declared = list(independence.declared_names(stretches, outcome.stdout))
    if outcome.status or not independence.warns_alike(outcome.stderr):  # perhaps only in what has been left out
        fewer = stretches[: len(declared)]
        declared = _declared(wrapper, fewer, clang, store) if 0 < len(fewer) < len(stretches) else []
    store.put(_VERDICTS, key, b"".join(b" ".join(names) + b"\n" for names in declared))
    return declared


def _require_same_text(hoisting: Hoisting, order: Sequence[bytes], plain: Outcome, clang: Trials) -> None:
    """`order` is the plain text, as it should now come."""
    hoisted, paths = clang.run(_PREPROCESS, ["-sys-header-deps"], hoisting.preamble(clang.each_pass).text)
    if hoisted.status or hoisted.stderr != plain.stderr or set(paths) != set(hoisting.snapshot.files):
        raise Declined("other headers would be read")
    if code_in(hoisted.stdout) != code_in(b"".join(order)):
        raise Declined("other text would be compiled")
    if macros_after(hoisted.stdout) != macros_after(plain.stdout):
        raise Declined("other macros would be defined")


def _instantiations(own: bytes, declared: set[bytes], precompiled: str, clang: Trials) -> tuple[str, ...]:
    """The templates that the project's text asks for. It now does so later, which could move them in an object."""
    if clang.ir_from(precompiled, own).text != clang.ir_from(precompiled).text:
        raise Declined("the project's definitions would come out in another order")
    module = clang.ir_from(precompiled, own, clang.generating_everything())
    symbols: dict[str, Function | Variable] = {**module.functions, **module.variables}
    pending = [name for name in symbols if not declared.isdisjoint(words_in(encode(demangle(name))))]
    reached = set(pending)
    while pending:
        each = symbols[pending.pop()]
        names = each.uses().symbols
        pending += (found := symbols.keys() & set(names) - reached)
        reached |= found
    return tuple(sorted(name for name in reached if "<" in demangle(name)))
