"""What a precompiled header gets wrong, and how to tell. Each was seen to differ from a plain compile, or is state
that clang does not save. Headers that show any of them are parsed anew each time.
"""

import os
import re
from collections.abc import Callable, Iterator, Mapping

from .preamble import DeviceNames

_VOLATILE_MACROS = (b"__DATE__", b"__TIME__", b"__TIMESTAMP__", b"__BASE_FILE__")
_LINE_MARKER = re.compile(rb'^# \d+ "(.*)".*\n', re.MULTILINE)
_HARMLESS_PRAGMA = re.compile(
    rb"once|(no)?unroll|clang loop|GCC (unroll|ivdep|system_header|visibility)|(GCC|clang) diagnostic|pack"
    rb"|omp (?!declare|begin|end|requires|assume)"
)
_ON_DEVICE = rb"__attribute__\(\((?:device|constant|managed)\)\)"
_OTHER_ATTRIBUTE = re.compile(rb"(?:__attribute__\s*\(\((?!(?:device|constant|managed|host)\))|alignas\s*\()")
_BRACKETED = re.compile(rb"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_DECLARATION = re.compile(rb"[^;{}]+")
_EMITTED = re.compile(
    rb"^define (?!linkonce|internal|private|available_externally)[^@]*@(?!__)"
    rb"|^@(?!__|llvm\.)\S+ = (?!linkonce|internal|private|available_externally|external|extern_weak)"
    rb"|^@llvm\.global_[cd]tors = appending global \[(?!1 x)",
    re.MULTILINE,
)


def in_text(code: Mapping[str, bytes], own: Callable[[str], bool]) -> Iterator[str]:
    """`code` is each header without its comments; `own` tells the project's from the toolchain's."""
    for path, text in code.items():
        if any(macro in text for macro in _VOLATILE_MACROS):
            yield f"{path} uses the date, the time or the source's name"
        if own(path) and text.count(b"push_macro") != text.count(b"pop_macro"):
            yield f"{path} leaves a macro pushed"
        if own(path) and b"include_next" in text:
            yield f"{path} continues a search, which depends on how it was found"


def in_emitted_code(ir: bytes) -> Iterator[str]:
    """`ir` is what the headers yield with no source. A precompiled header yields it out of order."""
    if not ir:
        yield "the headers do not compile on their own"
    if len(re.findall(rb"^define [^@]*@__cxx_global_var_init", ir, re.MULTILINE)) > 1:
        yield "several globals have initialisers, which would run out of order"
    if _EMITTED.search(ir):
        yield "functions or variables are defined that are not inline"


def own_code(preprocessed: bytes, own: Callable[[str], bool]) -> bytes:
    """The part of `clang -E`'s output that comes from the project's headers."""
    pieces = _LINE_MARKER.split(preprocessed)
    pairs = zip(pieces[1::2], pieces[2::2], strict=True)
    return b"".join(text for path, text in pairs if not path.startswith(b"<") and own(os.fsdecode(path)))


def in_own_code(code: bytes) -> Iterator[str]:
    pragmas = re.findall(rb"^\s*#\s*pragma\s+(.*)", code, re.MULTILINE)
    pushed = sum((b"push" in pragma) - (b"pop" in pragma) for pragma in pragmas)
    if pushed or not all(map(_HARMLESS_PRAGMA.match, pragmas)):
        yield "a pragma's effect may not be saved"
    # Clang gives a variable to the host only if it saw host code use it, and it does not save that it did.
    for name, declaration, is_function in _device_declarations(code):
        if not is_function and b"extern" not in declaration and len(re.findall(rb"\b%b\b" % name, code)) > 1:
            yield f"the device variable {os.fsdecode(name)} may be used by host code"


def device_names(code: bytes) -> DeviceNames:
    declared = [(os.fsdecode(name), b"((host))" in text) for name, text, _ in _device_declarations(code)]
    return DeviceNames(frozenset(name for name, _ in declared), frozenset(name for name, host in declared if not host))


def _device_declarations(code: bytes) -> Iterator[tuple[bytes, bytes, bool]]:
    """Each name declared for the device, its declaration, and whether it is a function."""
    for declaration in _DECLARATION.findall(code):
        if not re.search(_ON_DEVICE, declaration):
            continue
        while match := _OTHER_ATTRIBUTE.search(declaration):
            brackets = _BRACKETED.search(declaration, match.start())
            declaration = declaration[: match.start()] + (declaration[brackets.end() :] if brackets else b"")
        rest = re.sub(rb"__attribute__\(\(\w+\)\)", b"", re.split(_ON_DEVICE, declaration)[-1])
        # `int f(int)` and `int f()` are functions. `int x(3)` and `int (*p)(int)` are not.
        function = re.match(rb"[^=\[(]*?(operator\b[^(]*|\w+)\s*\(\s*[A-Za-z_:).\[]", rest)
        if function or not rest.strip() or rest.lstrip().startswith((b"(", b"->")):  # the last two: a lambda
            yield function[1] if function else b"", declaration, True
        else:
            yield from ((name, declaration, False) for name in re.findall(rb"(\w+)\s*(?:[=\[,()]|$)", rest))
