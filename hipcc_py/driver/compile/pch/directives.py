"""Reads the directives that a file starts with. Anything unusual ends the reading."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_MAX_DIRECTIVES = 1000
# Only plain comments: clang warns of, or reads otherwise, a nested `/*`, a line splice or a bidirectional mark.
_PLAIN = rb"(?!\xe2\x80[\xaa-\xae]|\xe2\x81[\xa6-\xa9]|\\[ \t]*\r?\n|\?\?/|\r(?!\n)|\0)"
_BLOCK_COMMENT = rb"/\*(?:(?!\*/|/\*)" + _PLAIN + rb"[\s\S])*\*/"
_LINE_COMMENT = rb"//(?:" + _PLAIN + rb"[^\n])*"
_DIRECTIVE = re.compile(
    rb"(?:[ \t\n]|\r\n|%b|%b\n)*" % (_BLOCK_COMMENT, _LINE_COMMENT)
    + rb"#[ \t]*(include|define|undef|pragma|ifndef)\b[ \t]*(?![ \t])"
    + rb'(<[^<>\n\\]+>|"[^"\n\\]+"|[ \t!#-&(-.0-\[\]-~]*(?![ \t]))'
    + rb"[ \t]*(?:%b[ \t]*)?(?:%b)?\r?\n" % (_BLOCK_COMMENT, _LINE_COMMENT)
)
_COMMENT_OR_LITERAL = rb"(?s)//[^\n]*|/\*.*?(?:\*/|\Z)|(\"(?:[^\"\\\n]|\\.)*\"?|'(?:[^'\\\n]|\\.){1,4}')"
_CONDITIONAL = rb"(?m)^[ \t]*#[ \t]*(if|el|endif)"


class Directive(NamedTuple):
    name: str
    operand: str
    line_number: int
    end: int


def leading_directives(text: bytes) -> Iterator[Directive]:
    position = 3 if text.startswith(b"\xef\xbb\xbf") else 0
    for _ in range(_MAX_DIRECTIVES):
        if (match := _DIRECTIVE.match(text, position)) is None:
            return
        if match[0].decode(errors="replace").encode() != match[0]:
            return  # clang may warn of a comment that is not UTF-8
        position = match.end()
        line_number = text.count(b"\n", 0, match.start(1)) + 1
        yield Directive(match[1].decode(), os.fsdecode(match[2].strip()), line_number, position)


def split_guard(directives: list[Directive]) -> tuple[str | None, list[Directive]]:
    """A header's guard macro, and the directives that follow its guard, of either kind or both."""
    rest = [each for number, each in enumerate(directives) if number > 2 or each[:2] != ("pragma", "once")]
    if len(rest) > 1 and (rest[0].name, rest[1].name) == ("ifndef", "define"):
        guard = rest[0].operand
        if guard.isidentifier() and rest[1].operand in (guard, f"{guard} 1"):
            return guard, rest[2:]
    return None, rest


def guards_whole_file(guard: str, text: bytes) -> bool:
    """Whether the `#ifndef` that a header opens with reaches to its end, and its macro stays defined."""
    code, depth = without_comments(text), 0
    for match in re.finditer(_CONDITIONAL, code):
        if depth == 1 and match[1] != b"if":
            undone = re.search(rb"#\s*undef\s+%b\b" % guard.encode(), code)
            return match[1] == b"endif" and not code[match.end() :].strip() and not undone
        depth += {b"if": 1, b"el": 0, b"endif": -1}[match[1]]
    return False


def without_comments(text: bytes) -> bytes:
    return re.sub(_COMMENT_OR_LITERAL, rb"\1 ", text)
