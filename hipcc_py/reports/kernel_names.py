"""Fits the names of kernels to a terminal. A pipe and JSON get them whole."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.report.names import AmbiguousName, shortened

from . import report

_LEAST_WIDTH = 76  # below that too little of a name is left, so it wraps instead


def fitted_names(names: Iterable[str], used: int) -> dict[str, str]:
    """How to show each name, on a line of which `used` columns are taken."""
    if not report.on_terminal():
        return {name: name for name in names}
    return shortened(names, max(_LEAST_WIDTH, report.width() - used))


@contextmanager
def readable_candidates(is_json: bool) -> Iterator[None]:
    """Shortens the names that an `AmbiguousName` lists."""
    try:
        yield
    except AmbiguousName as error:
        if is_json or not sys.stderr.isatty():
            raise
        raise Error(error.message(max(_LEAST_WIDTH, report.width() - 2))) from None
