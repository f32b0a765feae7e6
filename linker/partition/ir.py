"""What one module's globals are and what they refer to, read from LLVM's text form.

A symbol table is not enough to split safely: it shows neither constness, nor who takes an address, nor sizes.
"""

import marshal
import re
from enum import IntFlag, auto
from typing import NamedTuple

from hipcc_py.bundler.binary import decode
from hipcc_py.bundler.errors import FormatError
from hipcc_py.bundler.llvm.llvm_text import unquote

_NAME = rb'@([-\w$.]+|"[^"]*")'
_REFERENCE = re.compile(_NAME + rb"(\(?)")
# Each starts with plain text, for which the search is many times faster than for `^`.
_FUNCTION = re.compile(rb"\ndefine ([^@\n]*)%b\((.*)\{$" % _NAME, re.MULTILINE)
_VARIABLE = re.compile(rb"\n%b = (.*?)\b(global|constant|alias|ifunc) (.*)" % _NAME)
_ATTRIBUTES = re.compile(rb'\nattributes (#\d+) = \{([^"\n]*)')
_INDIRECT_CALL = re.compile(rb'call [^@\n]*%(?:[-\w$.]+|"[^"]*")\(')
_KEEP_LISTS = ("llvm.used", "llvm.compiler.used")
_CONSTRUCTOR_LISTS = ("llvm.global_ctors", "llvm.global_dtors")
_UNTRIED = {
    b"\nmodule asm ": "module-level assembly",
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
    untried: str  # a feature that splitting has not been checked with

    def pack(self) -> bytes:
        definitions = {name: tuple(each) for name, each in self.definitions.items()}
        return marshal.dumps((definitions, *self[1:]))


def unpack_outline(packed: bytes) -> Outline:
    definitions, *rest = marshal.loads(packed)
    return Outline({name: Global(*each) for name, each in definitions.items()}, *rest)


def read_outline(text: bytes) -> Outline:
    definitions = dict(_functions(text))
    optional = {_symbol(name) for name in re.findall(rb"\ndeclare [^@\n]*extern_weak [^@\n]*%b" % _NAME, text)}
    lists: dict[str, tuple[str, ...]] = {}
    for quoted, prefix, keyword, rest in _VARIABLE.findall(text):
        name, words = _symbol(quoted), prefix.split()
        addresses = tuple(dict.fromkeys(_symbol(each) for each, _ in _REFERENCE.findall(_without_strings(rest))))
        if name.startswith("llvm."):
            lists[name] = addresses
        elif b"extern_weak" in words or (b"external" in words and b"addrspace(3)" in words):
            optional.add(name)
        elif b"external" not in words and b"available_externally" not in words:
            definitions[name] = Global(int(_variable_traits(words, keyword)), 1, (), addresses)

    untried = [what for sign, what in _UNTRIED.items() if sign in text]
    untried += [name for name in lists if name not in (*_KEEP_LISTS, *_CONSTRUCTOR_LISTS)]
    untried += ["ThinLTO"] if b"\n^0 = " in text and b'!"ThinLTO", i32 0' not in text else []
    kept, constructors = (
        tuple(each for name in names for each in lists.get(name, ())) for names in (_KEEP_LISTS, _CONSTRUCTOR_LISTS)
    )
    return Outline(definitions, frozenset(optional), kept, constructors, next(iter(untried), ""))


def _functions(text: bytes) -> list[tuple[str, Global]]:
    attributes = {group: words.split() for group, words in _ATTRIBUTES.findall(text)}
    functions = []
    position = 0
    while match := _FUNCTION.search(text, position):
        if (position := text.find(b"\n}\n", match.end())) < 0:
            raise FormatError("the module's text is cut off inside a function")
        words, body = match[1].split(), text[match.start(3) : position]
        if b"available_externally" in words:
            continue
        group = re.search(rb"\) [^#()]*(?:addrspace\(\d+\) )?(#\d+)", match[3])
        marks = attributes.get(group[1], []) if group else []
        traits = _linkage_traits(words) | (Trait.KERNEL if b"amdgpu_kernel" in words else Trait.FUNCTION)
        traits |= Trait.ALWAYS_INLINE if b"alwaysinline" in marks else 0
        traits |= Trait.NEVER_INLINE if {b"noinline", b"optnone", b"cold", b"noreturn"} & set(marks) else 0
        traits |= Trait.CALLS_INDIRECTLY if _INDIRECT_CALL.search(body) else 0
        references = [pair for pair in dict.fromkeys(_REFERENCE.findall(body)) if not pair[0].startswith(b"llvm.")]
        calls = tuple(_symbol(name) for name, bracket in references if bracket)
        addresses = tuple(_symbol(name) for name, bracket in references if not bracket)
        size = body.count(b"\n  ") - body.count(b"#dbg_") - body.count(b"@llvm.dbg.")
        functions.append((_symbol(match[2]), Global(int(traits), size, calls, addresses)))
    return functions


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


def _without_strings(initialiser: bytes) -> bytes:
    return re.sub(rb'\bc"[^"]*"', b"", initialiser) if b"@" in initialiser else b""


def _symbol(name: bytes) -> str:
    return unquote(decode(name)).removeprefix("\x01")
