"""Reads from LLVM's text form what one module's globals are, and what they refer to.

A symbol table is not enough to split safely: it shows neither constness, nor who takes an address, nor sizes.
"""

import marshal
import re
from collections.abc import Iterable, Iterator
from enum import IntFlag, auto
from typing import NamedTuple

from hipcc_py.bundler.base.binary import decode
from hipcc_py.bundler.base.errors import FormatError, printable
from hipcc_py.bundler.llvm.ir_text import Function, IrModule, Uses, Variable

_KEEP_LISTS = ("llvm.used", "llvm.compiler.used")
_CONSTRUCTOR_LISTS = ("llvm.global_ctors", "llvm.global_dtors")
_UNTRIED_SYMBOLS = {"__asan_": "a sanitizer", "__profc_": "coverage counters", "llvm.type.": "type metadata"}
# These tie one global to another, or to its neighbours, with no reference that we could follow.
_UNTRIED_TOKENS = (b"section", b"partition", b"!associated", b"!implicit.ref", b"!callees", b"blockaddress(")
_WORD_OF_A_VARIABLE = re.compile(
    rb"private|internal|available_externally|linkonce(_odr)?|weak(_odr)?|common|appending|extern_weak|external"
    rb"|dso_local|hidden|protected|(local_)?unnamed_addr|addrspace\(\d+\)|externally_initialized"
)


class Trait(IntFlag):
    KERNEL = auto()
    FUNCTION = auto()  # any other
    LDS = auto()
    ALIAS = auto()
    LOCAL = auto()
    WEAK = auto()
    EXPORTED = auto()  # neither local nor hidden
    HOST_WRITES = auto()  # externally initialised, so that no optimisation rests on its value or its uses
    MERGEABLE = auto()  # a constant whose address means nothing
    ALWAYS_INLINE = auto()
    NEVER_INLINE = auto()
    INLINES_LITTLE = auto()  # it is optimised for size, or not at all
    CALLS_INDIRECTLY = auto()


class Global(NamedTuple):
    traits: int
    size: int  # in instructions
    calls: tuple[str, ...]
    addresses: tuple[str, ...]  # what it refers to other than by calling


class Outline(NamedTuple):
    definitions: dict[str, Global]
    optional: frozenset[str]  # declared, and fine if nothing defines them
    kept: tuple[str, ...]  # to be emitted even if unused
    constructors: tuple[str, ...]
    flags: dict[bytes, bytes]  # the module's
    untried: str  # a feature that splitting has not been checked with

    def pack(self) -> bytes:
        definitions = {name: tuple(each) for name, each in self.definitions.items()}
        return marshal.dumps((definitions, *self[1:]))


def unpack_outline(packed: bytes) -> Outline:
    definitions, *rest = marshal.loads(packed)
    return Outline({name: Global(*each) for name, each in definitions.items()}, *rest)


def read_outline(text: bytes) -> Outline:
    """A module with anything that we do not understand has an outline that says only that."""
    try:
        return _outline(IrModule(text))
    except FormatError as error:
        return Outline({}, frozenset(), (), (), {}, f"IR that hipcc-py cannot read ({error})")


def _outline(module: IrModule) -> Outline:
    definitions: dict[str, Global] = {}
    optional: set[str] = set()
    untried = list(_untried_features(module))
    everything: list[Function | Variable] = [*module.functions.values(), *module.variables.values()]
    for each in everything:
        if b"extern_weak" in each.words or (b"external" in each.words and b"addrspace(3)" in each.words):
            optional.add(each.name)
        elif each.is_defined and not each.name.startswith("llvm."):
            uses = each.uses()
            untried += (f"`{decode(token)}` in its IR" for token in _UNTRIED_TOKENS if token in uses.tokens)
            definitions[each.name] = _global(each, uses, module)
    kept = tuple(each for name in _KEEP_LISTS for each in module.list_of(name))
    constructors = tuple(each for name in _CONSTRUCTOR_LISTS for each in module.list_of(name))
    return Outline(definitions, frozenset(optional), kept, constructors, module.flags, next(iter(untried), ""))


def _untried_features(module: IrModule) -> Iterator[str]:
    for line in module.unread:
        yield f"IR that hipcc-py cannot read ({printable(decode(line[:60]))})"
    if module.assembly:
        yield "module-level assembly"
    if b"\n^0 = " in module.text and module.flags.get(b"ThinLTO") != b"i32 0":
        yield "ThinLTO"
    for prefix, feature in _UNTRIED_SYMBOLS.items():
        if any(name.startswith(prefix) for name in (*module.functions, *module.variables)):
            yield feature
    for name, variable in module.variables.items():
        if name.startswith("llvm.") and name not in (*_KEEP_LISTS, *_CONSTRUCTOR_LISTS):
            yield name
        yield from (f"`{decode(word)}` in its IR" for word in variable.words if not _WORD_OF_A_VARIABLE.fullmatch(word))


def _global(definition: Function | Variable, uses: Uses, module: IrModule) -> Global:
    in_assembly = (word for word in uses.in_assembly if word in module.functions or word in module.variables)
    calls, addresses = _without_intrinsics(uses.calls), _without_intrinsics([*uses.addresses, *in_assembly])
    if isinstance(definition, Variable):
        return Global(int(_variable_traits(definition.words, definition.kind)), 1, (), calls + addresses)
    body = definition.body
    size = body.count(b"\n  ") - body.count(b"#dbg_") - body.count(b"@llvm.dbg.")
    return Global(int(_function_traits(definition, uses)), size, calls, addresses)


def _without_intrinsics(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if not name.startswith("llvm."))


def _function_traits(function: Function, uses: Uses) -> Trait:
    traits = _linkage_traits(function.words) | (Trait.KERNEL if b"amdgpu_kernel" in function.words else Trait.FUNCTION)
    if function.has(b"alwaysinline"):
        traits |= Trait.ALWAYS_INLINE
    if function.has(b"noinline", b"optnone", b"cold", b"noreturn"):
        traits |= Trait.NEVER_INLINE
    if function.has(b"optsize", b"minsize", b"optnone"):
        traits |= Trait.INLINES_LITTLE
    if uses.calls_indirectly:
        traits |= Trait.CALLS_INDIRECTLY
    return traits


def _linkage_traits(words: list[bytes]) -> Trait:
    if b"internal" in words or b"private" in words:
        return Trait.LOCAL
    weak = any(word.startswith((b"weak", b"linkonce", b"common")) for word in words)
    return Trait((Trait.WEAK if weak else 0) | (0 if b"hidden" in words else Trait.EXPORTED))


def _variable_traits(words: list[bytes], keyword: bytes) -> Trait:
    traits = _linkage_traits(words)
    if keyword in (b"alias", b"ifunc"):
        return traits | Trait.ALIAS
    if b"addrspace(3)" in words:
        return traits & ~Trait.EXPORTED | Trait.LDS
    if b"externally_initialized" in words:
        return traits | Trait.HOST_WRITES
    # A local_unnamed_addr speaks for one module alone: another's copy of a weak constant may have its address compared.
    is_anonymous = b"unnamed_addr" in words or (b"local_unnamed_addr" in words and Trait.LOCAL in traits)
    return traits | Trait.MERGEABLE if keyword == b"constant" and is_anonymous else traits
