"""Samples the tests that cross several parameters, such as each kind of link with each toolchain."""

from collections import Counter
from itertools import groupby

import pytest


def with_each_value_once(items: list[pytest.Item]) -> list[pytest.Item]:
    """Of each test, enough combinations that every value of every parameter is in one."""
    kept = set()
    for _, group in groupby(items, key=lambda item: (item.path, item.originalname)):
        left, uses = {item: _values(item) for item in group}, Counter()
        while left:
            item = min(left, key=lambda each: _staleness(left[each], uses))
            values = left.pop(item)
            if values and all(uses[value] for value in values):
                break
            uses.update(values)
            kept.add(item)
    return [item for item in items if item in kept]


def _values(item: pytest.Item) -> list[tuple]:
    """One for each `parametrize` mark. The names of one mark go together."""
    marks = (mark.args[0] for mark in item.iter_markers("parametrize"))
    names = (each.replace(",", " ").split() if isinstance(each, str) else each for each in marks)
    return [tuple((name, id(item.callspec.params[name])) for name in each) for each in names]


def _staleness(values: list[tuple], uses: Counter) -> tuple[int, int]:
    """The combination with the most new values comes first, and then that whose others were used least."""
    return sum(bool(uses[value]) for value in values), sum(uses[value] for value in values)
