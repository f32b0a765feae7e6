"""Reads variables. An empty one counts as unset; a wrong one is an error that names it."""

import os
import shlex

from hipcc_py.bundler.base.errors import printable

from .errors import UsageError


def text(name: str) -> str | None:
    return os.environ.get(name) or None


def number(name: str, least: int) -> int | None:
    if (value := text(name)) is None:
        return None
    if not (value.strip().isdecimal() and len(value) < 19 and int(value) >= least):
        raise wrong(name, f"is not a whole number from {least} up")
    return int(value)


def words(name: str) -> list[str]:
    """A variable split as a shell would split it, but with nothing expanded or run."""
    if (value := text(name)) is None:
        return []
    try:
        return shlex.split(value)
    except ValueError:
        raise wrong(name, "has a quote that is never closed") from None


def wrong(name: str, cause: str) -> UsageError:
    return UsageError(f"{name}={printable(os.environ[name])} {cause}; correct or unset it")
