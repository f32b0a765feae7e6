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
_VERSION = re.compile(r"-[0-9a-f]{8}(?=\.so)|(?<=\.so)(\.\d+)+|\d+(\.\d+)+\w*")
_PLACE = re.compile(r"\b(0x[0-9a-f]+|\d+)\b|;.*")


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
    inside = found["file"].removeprefix(path).strip("/()") or os.path.basename(path) * (".so" in path)
    subject = stable_name(found["symbol"]) if found["symbol"] else _PLACE.sub("", found["cause"])
    for target in found["targets"] or [""]:
        yield _VERSION.sub("", inside), found["severity"], found["kind"], subject, target
