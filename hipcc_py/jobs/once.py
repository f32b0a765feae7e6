"""Lets the jobs of one call share work."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

_Result = TypeVar("_Result")


class Once(Generic[_Result]):
    """Results by name, each computed by the first thread that asks."""

    def __init__(self) -> None:
        self._locks: dict[str, threading.Lock] = {}
        self._results: dict[str, _Result] = {}

    def get(self, name: str, compute: Callable[[], _Result]) -> _Result:
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._results:
                self._results[name] = compute()
            return self._results[name]
