"""Writes reports for programs. `docs/library.md` has the schema."""

import json
import sys
from collections.abc import Mapping
from itertools import islice

SCHEMA_VERSION = 1


def print_json(command: str, **fields: object) -> None:
    """The library's records become objects with the same field names."""
    document = {"schema": f"hipcc-py/{command}", "schema_version": SCHEMA_VERSION, **fields}
    pieces = json.JSONEncoder(indent=1).iterencode(_plain(document))
    while text := "".join(islice(pieces, 10_000)):
        sys.stdout.write(text)
    print()


def _plain(value: object) -> object:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value
