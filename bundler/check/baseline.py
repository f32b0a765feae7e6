"""Drops the findings that an earlier check of a package already had, so that a CI fails only on new ones."""

import json
import os
import re
from collections.abc import Iterator
from typing import Any

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.symbol_names import stable_name
from hipcc_py.bundler.files.device_code import StrPath

from .verdict import Verdict, with_findings

# What changes from one version of a package to the next: versions, auditwheel's hashes, and places in a file.
_VERSION = re.compile(
    r"-[0-9a-f]{8}(?=\.so)|-[0-9a-f]{32}(?=\.dll)|(?<=\.so)(\.\d+)+|\d+(\.\d+)+(\.?(a|b|rc|post|dev)\d+)*"
)
_PLACE = re.compile(r"(?<=offset )\d+|(?<=at )(0x[0-9a-f]+|\d+)|\d+(?= bytes)")


def without_known(verdict: Verdict, baseline: StrPath) -> Verdict:
    """The verdict on what is not in `baseline`, a file that `check --json` wrote."""
    known = set(_read(os.fspath(baseline)))
    return with_findings(
        verdict, (each for each in verdict.findings if not known >= set(_keys(verdict.path, each._asdict())))
    )


def _read(path: str) -> Iterator[tuple[str, ...]]:
    cure = "write it with `hipcc-py check --json`"
    try:
        with open(path, "rb") as file:
            document = json.load(file)
        if document["schema"] != "hipcc-py/check":
            raise ValueError
        yield from (
            key for each in document["paths"] for found in each["findings"] for key in _keys(each["path"], found)
        )
    except OSError as error:
        raise Error(f"{printable(path)}: cannot read the baseline: {error.strerror}; {cure}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise Error(f"{printable(path)}: it is no report of a check; {cure}") from None


def _keys(path: str, found: dict[str, Any]) -> Iterator[tuple[str, ...]]:
    file = _VERSION.sub("", _name_within(path, found))
    for target in found["targets"] or [""]:
        yield file, found["severity"], found["kind"], _subject(found), target


def _name_within(path: str, found: dict[str, Any]) -> str:
    """A file that was named itself goes by its own name. A package's or a folder's does not count."""
    inside: str = found["file"].removeprefix(path).strip("/()")
    is_about_all = found["kind"] == "no-code-for-gpu" and not found["bundles"]
    return inside or ("" if is_about_all else os.path.basename(path))


def _subject(found: dict[str, Any]) -> str:
    cause: str = found["cause"]
    if found["symbol"] or found["kind"] in ("undefined", "no-descriptor"):
        return stable_name(found["symbol"] or cause)
    if found["kind"] == "no-code-for-gpu":
        return cause.partition(";")[0]  # the rest lists the other GPUs
    return _PLACE.sub("", cause)
