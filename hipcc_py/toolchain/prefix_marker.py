"""Reads and writes the file that marks a prefix, and that remembers the toolchain which it stands for.

It is a format line, and then `NAME=value` for hipcc's own variables. Users keep prefixes, so a later release must
go on reading format 1.
"""

import os
from collections.abc import Mapping

from hipcc_py.bundler.base.errors import printable
from hipcc_py.console.errors import ToolchainError

MARKER = "share/hipcc-py/prefix"
_TITLE, _FORMAT = "hipcc-py prefix, format ", "1"
_SIZE_LIMIT = 1 << 16


class StalePrefix(ToolchainError):
    """A prefix that laying it out again would mend."""

    @classmethod
    def of(cls, prefix: str, cause: str) -> "StalePrefix":
        name = printable(prefix)
        return cls(f"the prefix {name} {cause}; lay it out again with: hipcc-py prefix {name}")


def is_prefix(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, MARKER))


def read_marker(prefix: str) -> dict[str, str]:
    if not is_prefix(prefix):
        raise StalePrefix.of(prefix, f"has lost its {MARKER}")
    with open(os.path.join(prefix, MARKER), "rb") as file:
        title, *lines = [os.fsdecode(line) for line in file.read(_SIZE_LIMIT).splitlines()] or [""]
    found = title.removeprefix(_TITLE)
    if title.startswith(_TITLE) and found.isdecimal() and found != _FORMAT:
        cure = "upgrade hipcc-py, or lay out a prefix in another folder"
        raise ToolchainError(f"the prefix {printable(prefix)} has format {found}, from a later release; {cure}")
    variables = {name: value for name, _, value in (line.partition("=") for line in lines) if value}
    if title != _TITLE + _FORMAT or not {"HIP_PATH", "ROCM_PATH"} <= variables.keys() or "\0" in "".join(lines):
        raise StalePrefix.of(prefix, f"has a damaged {MARKER}")
    return variables


def marker_contents(variables: Mapping[str, str]) -> bytes:
    for value in variables.values():
        if "\n" in value or "\r" in value:
            raise ToolchainError(f"a prefix cannot refer to {printable(value)}, whose name breaks a line; rename it")
    return os.fsencode(f"{_TITLE}{_FORMAT}\n" + "".join(f"{name}={value}\n" for name, value in variables.items()))
