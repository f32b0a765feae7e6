"""Reads a module in LLVM's text form: its functions, variables, assembly and flags.

LLVM prints each of these on a line of its own, and ends a function's body with a line that holds only `}`.
"""

import re
from collections.abc import Iterable, Set
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.base.errors import FormatError

from .ir_tokens import distinct_tokens, placed_tokens, symbol_of, unquote, with_tokens_replaced

_VARIABLE_KINDS = (b"global", b"constant", b"alias", b"ifunc")
_NO_DEFINITION = {b"external", b"extern_weak", b"available_externally"}
_UNNAMED_CALLEES = {b")(", b"null(", b"undef(", b"poison("}  # `)(` ends a constant expression that is called
_AFTER_AT_SIGN = rb'@(?=("[^"\n]*"|[-\w$.]+))'
# Lines that define no symbol: comments, types, comdats, metadata and the summary.
_OTHER_LINES = (b";", b"%", b"$", b"!", b"^", b"source_filename = ", b"target ", b"uselistorder")


class Uses(NamedTuple):
    """What a definition refers to, in order."""

    calls: list[str]
    addresses: list[str]  # other than by calling
    in_assembly: list[str]  # every word that may be a symbol
    calls_indirectly: bool
    tokens: list[bytes]

    @property
    def symbols(self) -> list[str]:
        return [*self.calls, *self.addresses]


class Function(NamedTuple):
    name: str
    words: list[bytes]  # before the name: linkage, visibility, calling convention and type
    heading: bytes  # after the name
    attributes: bytes
    body: bytes  # empty if it is only declared

    @property
    def is_defined(self) -> bool:
        return bool(self.body) and _NO_DEFINITION.isdisjoint(self.words)

    def has(self, *attributes: bytes) -> bool:
        return any(b" %b " % each in self.attributes for each in attributes)

    def uses(self) -> Uses:
        return _uses(self.heading + self.body)

    def may_refer_to(self, symbols: Set[str]) -> bool:
        """Far quicker than `uses`, but text in a string counts too."""
        names = set(re.findall(_AFTER_AT_SIGN, self.heading + self.body))
        return not symbols.isdisjoint(symbol_of(b"@" + name) for name in names)


class Variable(NamedTuple):
    name: str
    words: list[bytes]  # linkage, visibility and address space
    kind: bytes  # global, constant, alias or ifunc
    value: bytes  # the type, the initialiser and what follows them

    @property
    def is_defined(self) -> bool:
        return _NO_DEFINITION.isdisjoint(self.words)

    def uses(self) -> Uses:
        return _uses(self.value)


class IrModule:
    def __init__(self, text: bytes) -> None:
        self.text = b"\n" + text + b"\n"
        self.functions: dict[str, Function] = {}
        self.variables: dict[str, Variable] = {}
        self.assembly: list[bytes] = []
        self.attribute_groups: dict[bytes, bytes] = dict(re.findall(rb"\nattributes (#\d+) = (.*)", self.text))
        self.unread: list[bytes] = []
        """Lines that we do not understand. Any of them may define a symbol, or refer to one."""
        start = 0
        while start < len(self.text):
            end = self.text.index(b"\n", start)
            line, body = self.text[start:end], b""
            if line.startswith(b"define "):
                if (last := self.text.find(b"\n}\n", end)) < 0:
                    raise FormatError("the module's text is cut off inside a function")
                body, end = self.text[end:last], last + 2
            self._read(line, body)
            start = end + 1

    @cached_property
    def flags(self) -> dict[bytes, bytes]:
        """The module's flags whose values are numbers or strings."""
        listed = set(re.findall(rb"!\d+", b"".join(re.findall(rb"\n!llvm\.module\.flags = (.*)", self.text))))
        nodes = re.findall(rb'\n(!\d+) = !\{i32 \d, !"([^"]*)", ((?:i\d+ |!").*)\}', self.text)
        return {key: value for node, key, value in nodes if node in listed}

    def nodes(self, *kinds: bytes) -> dict[bytes, bytes]:
        """The fields of the metadata nodes of these kinds, by number."""
        return dict(re.findall(rb"\n(!\d+) = (?:distinct )?!(?:%b)(\(.*)" % b"|".join(kinds), self.text))

    def list_of(self, name: str) -> list[str]:
        """The symbols in a variable such as `llvm.used`."""
        return self.variables[name].uses().symbols if name in self.variables else []

    def _read(self, line: bytes, body: bytes) -> None:
        if not line or line.startswith((*_OTHER_LINES, b"attributes #")):
            return
        if line.startswith(b"module asm") or (self.assembly and line.lstrip().startswith(b'"')):
            self.assembly.append(line)
            return
        found = self._function(line, body) if line.startswith((b"define ", b"declare ")) else _variable(line)
        # Two globals can have one symbol: `@0` and `@"0"`, or `@f` and `@"\01f"`.
        if found is None or found.name in self.functions or found.name in self.variables:
            self.unread.append(line)
        elif isinstance(found, Function):
            self.functions[found.name] = found
        else:
            self.variables[found.name] = found

    def _function(self, line: bytes, body: bytes) -> Function | None:
        tokens = list(placed_tokens(line))
        words = [token[0] for token in tokens]
        place = next((place for place, word in enumerate(words) if word.startswith(b"@")), None)
        if place is None or not words[place].endswith(b"("):
            return None
        group = next((word for word in words[place:] if word.startswith(b"#")), b"")
        heading = line[tokens[place].end() - 1 :]
        return Function(symbol_of(words[place]), words[1:place], heading, self.attribute_groups.get(group, b""), body)


def _variable(line: bytes) -> Variable | None:
    tokens = placed_tokens(line)
    name, equals = next(tokens, None), next(tokens, None)
    kind = next((token for token in tokens if token[0] in _VARIABLE_KINDS), None)
    if not (name and name[0].startswith(b"@") and equals and equals[0] == b"=" and kind):
        return None
    return Variable(symbol_of(name[0]), line[equals.end() : kind.start()].split(), kind[0], line[kind.end() + 1 :])


def _uses(text: bytes) -> Uses:
    tokens = distinct_tokens(text)
    named = [token for token in tokens if token.startswith(b"@")]
    called = {token for token in tokens if token.endswith(b"(")}
    return Uses(
        calls=[symbol_of(token) for token in named if token in called],
        addresses=[symbol_of(token) for token in named if token not in called],
        in_assembly=_words_in_strings(tokens) if b"asm" in tokens else [],
        calls_indirectly=any(token.startswith(b"%") or token in _UNNAMED_CALLEES for token in called),
        tokens=tokens,
    )


def _words_in_strings(tokens: Iterable[bytes]) -> list[str]:
    strings = (unquote(token.removesuffix(b"(")) for token in tokens if token.startswith(b'"'))
    return re.findall(r"[\w.]+(?:\$+[\w.]*)*", " ".join(strings).replace("$$", "$"))


def with_declaration_replaced(text: bytes, old: str, new: str) -> bytes:
    """The module with variable `new` wherever it refers to `old`, which it only declares."""
    spellings = {symbol_of(token): token for token in distinct_tokens(text) if token.startswith(b"@")}
    if old not in spellings or new not in spellings:
        return text
    # The summary's lines, which start with a caret, name it too. LTO does as well without them.
    dropped = (spellings[old] + b" = external ", b"^")
    text = b"\n".join(line for line in text.split(b"\n") if not line.startswith(dropped))
    return with_tokens_replaced(text, lambda token: spellings[new] if token == spellings[old] else token)
