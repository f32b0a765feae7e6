"""Samples the tests that cross several parameters, such as each kind of link with each toolchain."""

from collections import Counter
from itertools import groupby

import pytest

from tests.support.toolchains import CLANG_23, CLANG_24


def with_each_value_once(items: list[pytest.Item]) -> list[pytest.Item]:
    """Of each test, enough combinations that every value of every parameter is in one."""
    kept = set()
    for _, group in groupby(items, key=lambda item: (item.path, item.originalname)):
        left, uses = {item: _values(item) for item in _on_one_newer_clang(list(group))}, Counter()
        while left:
            item = min(left, key=lambda each: _staleness(left[each], uses))
            values = left.pop(item)
            if values and all(uses[value] for value in values):
                break
            uses.update(values)
            kept.add(item)
    return [item for item in items if item in kept]


def _on_one_newer_clang(items: list[pytest.Item]) -> list[pytest.Item]:
    """Clang 23 and 24 plan alike, so they take turns in the tests that do the same on both."""
    marks = [mark.args[1] for mark in items[0].iter_markers("parametrize") if mark.args[0] == "toolchain"]
    if not any(CLANG_23 in each and CLANG_24 in each for each in marks):
        return items
    left_out = CLANG_23 if len(items[0].originalname) % 2 else CLANG_24
    return [item for item in items if item.callspec.params["toolchain"] is not left_out]


def _values(item: pytest.Item) -> list[tuple]:
    """One for each `parametrize` mark. The names of one mark go together."""
    marks = (mark.args[0] for mark in item.iter_markers("parametrize"))
    names = (each.replace(",", " ").split() if isinstance(each, str) else each for each in marks)
    return [tuple((name, id(item.callspec.params[name])) for name in each) for each in names]


def _staleness(values: list[tuple], uses: Counter) -> tuple[int, int]:
    """The combination with the most new values comes first, and then that whose others were used least."""
    return sum(bool(uses[value]) for value in values), sum(uses[value] for value in values)
