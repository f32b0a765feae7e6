"""Reads clang's diagnostics, and shows each once, however many passes over a source file repeat it."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

COUNT = rb"(\d+) (?:warning|error)s? (?:and \d+ errors? )?generated(.*)"  # the line with which a pass ends
_COLOUR = rb"\x1b\[[0-9;]*m"
_INCLUDE_STACK = rb"In (file included|module '.*' imported) from .*"
_SOURCE_LINE = rb" *\d* \| .*"
_HEADLINE = rb"(?:(.*?): )??(?:fatal )?(warning|error|remark|note): .*"


class Headline(NamedTuple):
    """The first line of a diagnostic."""

    text: bytes  # without colours
    origin: bytes  # a place in the source, or the program that speaks
    severity: bytes


def headline_of(line: bytes) -> Headline | None:
    return _headline(_plain(line))


def _headline(text: bytes) -> Headline | None:
    match = None if re.fullmatch(_SOURCE_LINE, text) else re.fullmatch(_HEADLINE, text)
    return match and Headline(text, match[1] or b"", match[2])


def headlines(stderr: bytes) -> list[Headline]:
    """Those of the warnings, errors and remarks. A note belongs to the one before it."""
    return [each for each in map(headline_of, stderr.splitlines()) if each and each.severity != b"note"]


def _plain(line: bytes) -> bytes:
    return re.sub(_COLOUR, b"", line).rstrip(b"\r\n")


class Deduplicator:
    def __init__(self) -> None:
        self._shown: Counter[bytes] = Counter()

    def fresh_part(self, stderr: bytes) -> bytes:
        """One pass's output, without the diagnostics that an earlier pass gave."""
        kept: list[bytes] = []
        seen: Counter[bytes] = Counter()
        any_fresh = False
        for kind, text, identity in _blocks(stderr):
            seen[identity] += 1
            if kind == "diagnostic":
                keep = seen[identity] > self._shown[identity]  # a pass may rightly say one thing twice
                any_fresh |= keep
            else:
                keep = any_fresh or kind != "count"
            if keep:
                kept.append(text)
        self._shown |= seen
        # Clang resets the colour only at the start of the line that follows a diagnostic.
        dropped_reset = kept and b"\x1b[" in kept[-1] and not stderr.endswith(kept[-1])
        return b"".join(kept) + (b"\x1b[0m" if dropped_reset else b"")


def _blocks(stderr: bytes) -> Iterator[tuple[str, bytes, bytes]]:
    """Each diagnostic with its include stack, source lines and notes: its kind, text and identity."""
    kind, lines, identity = "other", list[bytes](), list[bytes]()
    stack: list[bytes] = []
    for line in stderr.splitlines(keepends=True):
        plain = _plain(line)
        if re.fullmatch(_INCLUDE_STACK, plain):  # no part of the identity, as clang omits a stack that it just showed
            stack.append(line)
            continue
        starts = None
        if (headline := _headline(plain)) and headline.severity != b"note":
            starts = "diagnostic"
        elif re.fullmatch(COUNT, plain):
            starts = "count"
        if starts or kind == "count":
            if lines:
                yield kind, b"".join(lines), b"\n".join(identity)
            kind, lines, identity = starts or "other", [], []
        lines += [*stack, line]
        if plain:
            identity.append(plain)
        stack = []
    if lines or stack:
        yield kind, b"".join(lines + stack), b"\n".join(identity)
