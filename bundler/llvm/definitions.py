"""Reads what only a module's text tells: each definition's body, attributes and source line.

Turning bitcode into text takes LLVM, which may abort on bad input. So callers that want these details hand in
a `Disassembler`, which is free to use another process.
"""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from hipcc_py.bundler.base.binary import decode, encode
from hipcc_py.bundler.base.symbol_names import stable_name

from .ir_text import IrModule
from .ir_tokens import symbol_of, unquote, with_tokens_replaced

Disassembler = Callable[[memoryview], str | None]
"""The text of a bitcode module, or None if it cannot be had."""

_NUMBERED = (b"@", b"#", b"%struct.", b"%class.", b"%union.", b'%"')
# Debug information, and remarks that change with a definition's neighbours.
_NOISE = re.compile(
    rb"^ *(?:#dbg_|(?:tail )?call void @llvm\.dbg\.).*\n|,? ![\w.]+ !\d+| *; preds.*|(?:local_)?unnamed_addr ?",
    re.MULTILINE,
)


class Definition(NamedTuple):
    body: str  # with no trace of its position in the module
    max_workgroup_size: int | None = None
    source: tuple[str, int] | None = None


def read_definitions(text: str) -> dict[str, Definition]:
    """The functions and variables of a module, by symbol."""
    module = IrModule(encode(text))
    nodes = module.nodes(b"DISubprogram", b"DIFile")
    variables = {
        name: _NOISE.sub(b"", b" ".join([*each.words, each.kind, each.value]))
        for name, each in module.variables.items()
        if each.is_defined and b"appending" not in each.words
    }
    constants = {
        name: value for name, value in variables.items() if value.startswith(b"private ") or "entry_name" in name
    }

    def contents(token: bytes) -> bytes:
        """Attribute groups and string constants are numbered by position, so their contents stand in for them."""
        if not token.startswith(_NUMBERED):
            return token
        name = token.removesuffix(b"(")
        known = constants.get(symbol_of(name)) if name.startswith(b"@") else module.attribute_groups.get(name)
        return (known or encode(stable_name(decode(name)))) + token[len(name) :]

    bodies = {name: value for name, value in variables.items() if name not in constants}
    definitions = {name: Definition(decode(with_tokens_replaced(value, contents))) for name, value in bodies.items()}
    for each in module.functions.values():
        if not each.body:
            continue
        size = _field(rb'"amdgpu-flat-work-group-size"="\d+, ?(\d{1,9})"', each.attributes)
        source = _source(nodes, nodes.get(_field(rb"!dbg (!\d+)", each.heading), b""))
        body = with_tokens_replaced(_NOISE.sub(b"", each.heading + each.body), contents)
        definitions[each.name] = Definition(decode(body), int(size) if size else None, source)
    return definitions


def _source(nodes: dict[bytes, bytes], subprogram: bytes) -> tuple[str, int] | None:
    file, line = nodes.get(_field(rb"file: (!\d+)", subprogram)), _field(rb" line: (\d{1,9})", subprogram)
    if not (file and line):
        return None
    folder, name = (unquote(_field(rb'%b: ("[^"]*")' % key, file)) for key in (b"directory", b"filename"))
    return posixpath.normpath(posixpath.join(folder, name)), int(line)


def _field(pattern: bytes, text: bytes) -> bytes:
    match = re.search(pattern, text)
    return match[1] if match else b""
