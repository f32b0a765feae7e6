"""Reads from LLVM's text form what one module's globals are, and what they refer to.

A symbol table is not enough to split safely: it shows neither constness, nor who takes an address, nor sizes.
"""

import marshal
from enum import IntFlag, auto
from typing import NamedTuple

from hipcc_py.bundler.llvm.ir_text import Function, IrModule

_KEEP_LISTS = ("llvm.used", "llvm.compiler.used")
_CONSTRUCTOR_LISTS = ("llvm.global_ctors", "llvm.global_dtors")
_UNTRIED = {
    b"\nmodule asm": "module-level assembly",
    b"@__asan_": "a sanitizer",
    b"@__profc_": "coverage counters",
    b"@llvm.type.": "type metadata",
}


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
    module = IrModule(text)
    functions = module.functions.values()
    emitted = (each for each in functions if each.body and b"available_externally" not in each.words)
    definitions = {each.name: _function(each) for each in emitted}
    optional = {each.name for each in functions if b"extern_weak" in each.words}
    untried = [what for sign, what in _UNTRIED.items() if sign in text]
    for name, each in module.variables.items():
        if name.startswith("llvm."):
            untried += [] if name in (*_KEEP_LISTS, *_CONSTRUCTOR_LISTS) else [name]
        elif b"extern_weak" in each.words or (b"external" in each.words and b"addrspace(3)" in each.words):
            optional.add(name)
        elif each.is_defined:
            definitions[name] = Global(int(_variable_traits(each.words, each.kind)), 1, (), tuple(each.references()))

    flags = module.flags
    untried += ["ThinLTO"] if b"\n^0 = " in text and flags.get(b"ThinLTO") != b"i32 0" else []
    kept, constructors = (
        tuple(each for name in names for each in module.list_of(name)) for names in (_KEEP_LISTS, _CONSTRUCTOR_LISTS)
    )
    return Outline(definitions, frozenset(optional), kept, constructors, flags, next(iter(untried), ""))


def _function(function: Function) -> Global:
    words, body = function.words, function.body
    traits = _linkage_traits(words) | (Trait.KERNEL if b"amdgpu_kernel" in words else Trait.FUNCTION)
    traits |= Trait.ALWAYS_INLINE if function.has(b"alwaysinline") else 0
    traits |= Trait.NEVER_INLINE if function.has(b"noinline", b"optnone", b"cold", b"noreturn") else 0
    traits |= Trait.INLINES_LITTLE if function.has(b"optsize", b"minsize", b"optnone") else 0
    traits |= Trait.CALLS_INDIRECTLY if function.calls_indirectly else 0
    references = [(name, is_call) for name, is_call in function.references() if not name.startswith("llvm.")]
    calls = tuple(name for name, is_call in references if is_call)
    addresses = tuple(name for name, is_call in references if not is_call)
    size = body.count(b"\n  ") - body.count(b"#dbg_") - body.count(b"@llvm.dbg.")
    return Global(int(traits), size, calls, addresses)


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
