"""Finds the names that a pass's files may put to `__has_include` or `__has_embed`, where they are written out."""

import os
import re
from collections.abc import Collection, Iterator
from functools import cache
from typing import NamedTuple

_BUILT_IN = rb"__has_(?:include(?:_next)?|embed)"
# As Kokkos, Thrust and fmt have one: #define HAS_INCLUDE(x) __has_include(x)
_ALIAS = rb"define[ \t]+(\w+)\((\w+)\)[ \t]*__has_include\(\2\)[ \t\r]*\n"
_OPERAND = rb'\b[ \t]*(\(?)\s*(<[^<>"\n]*>|"[^"\n]*")?'
_NO_QUESTION = (
    rb"[ \t]*(?://|/?\*|#[ \t]*(?:ifn?def|undef|endif|else|define[ \t]+$))|.*(?:defined[ \t(]*$|//|/\*(?!.*\*/))"
)
_PREDEFINED = rb"linux|unix|_[_A-Z]\w*"


class _Question(NamedTuple):
    operand: bytes  # with its brackets or quotes; empty if it is not written out
    is_in_macro: bool


def names_asked_for(texts: Collection[bytes]) -> set[str] | None:
    """None if a macro may hide a name, or change one."""
    aliases = {alias for text in texts for alias in _read(text)[0]}
    questions = [each for text in texts for each in _read(text)[1]]
    for alias in aliases:
        uses = (each for text in texts if alias in text for each in _questions(alias, text))
        questions += (each._replace(is_in_macro=True) for each in uses)
    if not all(each.operand for each in questions):
        return None
    # In a macro's body or argument, the words between angle brackets are expanded like any others.
    expanded = b"".join(each.operand for each in questions if each.is_in_macro and each.operand.startswith(b"<"))
    if _may_hold_macro(expanded, texts):
        return None
    return {os.fsdecode(each.operand[1:-1]) for each in questions}


@cache
def _read(text: bytes) -> tuple[list[bytes], list[_Question]]:
    """The aliases that a file defines, and its own questions. Every pass over a source asks for most files."""
    if b"__has_" not in text:
        return [], []
    aliases = [name for name, _ in re.findall(_ALIAS, text)]
    return aliases, list(_questions(_BUILT_IN, re.sub(_ALIAS, b"\n", text) if aliases else text))


def _questions(spelling: bytes, text: bytes) -> Iterator[_Question]:
    text = text.replace(b"\\\r\n", b"").replace(b"\\\n", b"")
    for match in re.finditer(spelling + _OPERAND, text):
        before = text[text.rfind(b"\n", 0, match.start()) + 1 : match.start()]
        if match[1] and match[2]:
            yield _Question(match[2], is_in_macro=bool(re.search(rb"\bdefine\b", before)))
        elif not re.match(_NO_QUESTION, before) and (match[1] or before.lstrip().startswith(b"#")):
            yield _Question(b"", is_in_macro=False)


def _may_hold_macro(operands: bytes, texts: Collection[bytes]) -> bool:
    words = sorted(set(re.findall(rb"\w+", operands)))
    if any(re.fullmatch(_PREDEFINED, word) for word in words):
        return True
    return bool(words) and any(_defines(b"|".join(words), text) for text in texts)


@cache
def _defines(names: bytes, text: bytes) -> bool:
    return bool(re.search(rb"#[ \t]*define[ \t]+(?:%b)\b(?!\()" % names, text))
