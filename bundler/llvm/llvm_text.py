"""What only a module's text tells: each definition's body, attributes and source line.

Turning bitcode into text takes LLVM, which may abort on bad input. So callers that want these details hand in
a `Disassembler`, which is free to use another process.
"""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from hipcc_py.bundler.binary import decode, encode
from hipcc_py.bundler.symbol_names import stable_name

Disassembler = Callable[[memoryview], str | None]
"""The text of a bitcode module, or None if it cannot be had."""

_NAME = r'@("[^"]*"|[-\w$.]+)'
_FUNCTION = re.compile(rf"^define [^@\n]*{_NAME}(.*)\{{\n((?:.*\n)*?)\}}$", re.MULTILINE)
_VARIABLE = re.compile(rf"^{_NAME} = (?!external |appending )(.*)", re.MULTILINE)
_REFERENCE = re.compile(rf"{_NAME}|%struct\.[\w.]+|(?<= )#\d+")
# Debug information, and remarks that change with a definition's neighbours.
_NOISE = re.compile(
    r"^ *(?:#dbg_|(?:tail )?call void @llvm\.dbg\.).*\n|,? ![\w.]+ !\d+| *; preds.*|(?:local_)?unnamed_addr ?",
    re.MULTILINE,
)


class Definition(NamedTuple):
    body: str  # with no trace of its position in the module
    max_workgroup_size: int | None = None
    source: tuple[str, int] | None = None


def read_definitions(text: str) -> dict[str, Definition]:
    """The functions and variables of a module, by symbol."""
    groups = dict(re.findall(r"^attributes (#\d+) = (.*)", text, re.MULTILINE))
    nodes = dict(re.findall(r"^(!\d+) = (?:distinct )?!DI(?:Subprogram|File)(.*)", text, re.MULTILINE))
    variables = {name: _NOISE.sub("", value) for name, value in _VARIABLE.findall(text)}
    constants = {f"@{name}": value for name, value in variables.items() if value.startswith("private ")}

    def settled(body: str) -> str:
        """Attribute groups and string constants are numbered by position, so their contents stand in for them."""
        return _REFERENCE.sub(lambda it: groups.get(it[0]) or constants.get(it[0]) or stable_name(it[0]), body)

    definitions = {
        unquote(name): Definition(settled(value)) for name, value in variables.items() if f"@{name}" not in constants
    }
    for name, heading, body in _FUNCTION.findall(text):
        attributes = groups.get(_field(r" (#\d+)", heading), "")
        size = _field(r'"amdgpu-flat-work-group-size"="\d+, ?(\d{1,9})"', attributes)
        source = _source(nodes, nodes.get(_field(r"!dbg (!\d+)", heading), ""))
        definitions[unquote(name)] = Definition(
            settled(_NOISE.sub("", heading + body)), int(size) if size else None, source
        )
    return definitions


def _source(nodes: dict[str, str], subprogram: str) -> tuple[str, int] | None:
    file, line = nodes.get(_field(r"file: (!\d+)", subprogram)), _field(r" line: (\d{1,9})", subprogram)
    if not (file and line):
        return None
    folder, name = (unquote(_field(rf'{key}: ("[^"]*")', file)) for key in ("directory", "filename"))
    return posixpath.normpath(posixpath.join(folder, name)), int(line)


def _field(pattern: str, text: str) -> str:
    match = re.search(pattern, text)
    return match[1] if match else ""


def unquote(name: str) -> str:
    """A name or a string as LLVM prints it: in quotes and with escapes, if it has more than plain characters."""
    if not name.startswith('"'):
        return name
    parts = re.split(rb"\\([0-9A-F]{2}|\\)", encode(name[1:-1]))
    parts[1::2] = [escape if escape == b"\\" else bytes([int(escape, 16)]) for escape in parts[1::2]]
    return decode(b"".join(parts))
