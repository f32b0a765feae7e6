"""Reads a module in LLVM's text form: its functions, variables, assembly and flags."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.base.binary import decode, encode
from hipcc_py.bundler.base.errors import FormatError

NAME = rb'@([-\w$.]+|"[^"]*")'
# Strings are matched too, only so that nothing inside them is.
_REFERENCE = re.compile(rb'c"[^"]*"|%b(\(?)' % NAME)
_REFERENCE_IN_CODE = re.compile(NAME + rb"(\(?)")
# Each starts with plain text, for which the search is many times faster than for `^`.
_FUNCTION = re.compile(rb"\n(define|declare) ([^@\n]*)%b(\(.*)" % NAME)
_VARIABLE = re.compile(rb"\n%b = (.*?)\b(global|constant|alias|ifunc) (.*)" % NAME)
_INDIRECT_CALL = re.compile(rb'(?:call|invoke) [^@\n]*%(?:[-\w$.]+|"[^"]*")\(')
_GROUP = re.compile(rb"\) [^#()]*(?:addrspace\(\d+\) )?(#\d+)")


class Function(NamedTuple):
    name: str
    words: list[bytes]  # before the name: linkage, visibility, calling convention and type
    heading: bytes  # after the name
    attributes: bytes
    body: bytes  # empty if it is only declared

    @property
    def calls_indirectly(self) -> bool:
        return _INDIRECT_CALL.search(self.body) is not None

    def has(self, *attributes: bytes) -> bool:
        return any(b" %b " % each in self.attributes for each in attributes)

    def references(self) -> list[tuple[str, bool]]:
        """Each symbol that it refers to, in order, and whether by a call."""
        pairs = dict.fromkeys(_REFERENCE_IN_CODE.findall(self.heading + self.body))
        return [(symbol(name), bool(bracket)) for name, bracket in pairs]


class Variable(NamedTuple):
    name: str
    words: list[bytes]  # linkage, visibility and address space
    kind: bytes  # global, constant, alias or ifunc
    value: bytes  # the type, the initialiser and what follows them

    @property
    def is_defined(self) -> bool:
        return not {b"external", b"extern_weak", b"available_externally"}.intersection(self.words)

    def references(self) -> list[str]:
        found = _REFERENCE.findall(self.value) if b"@" in self.value else ()
        return list(dict.fromkeys(symbol(name) for name, _ in found if name))


class IrModule:
    def __init__(self, text: bytes) -> None:
        self.text = b"\n" + text

    @cached_property
    def functions(self) -> dict[str, Function]:
        return {each.name: each for each in self._functions()}

    @cached_property
    def variables(self) -> dict[str, Variable]:
        found = _VARIABLE.findall(self.text)
        return {symbol(name): Variable(symbol(name), words.split(), kind, value) for name, words, kind, value in found}

    @cached_property
    def attribute_groups(self) -> dict[bytes, bytes]:
        return dict(re.findall(rb"\nattributes (#\d+) = (.*)", self.text))

    @property
    def assembly(self) -> list[bytes]:
        return re.findall(rb"\nmodule asm\b(.*(?:\n +\".*)*)", self.text)

    @property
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
        return self.variables[name].references() if name in self.variables else []

    def _functions(self) -> Iterator[Function]:
        position = 0
        while match := _FUNCTION.search(self.text, position):
            keyword, words, name, heading = match.groups()
            position = match.end() if keyword == b"declare" else self.text.find(b"\n}\n", match.end())
            if position < 0:
                raise FormatError("the module's text is cut off inside a function")
            group = _GROUP.search(heading)
            attributes = self.attribute_groups.get(group[1], b"") if group else b""
            yield Function(symbol(name), words.split(), heading, attributes, self.text[match.end() : position])


def with_declaration_replaced(text: bytes, old: str, new: str) -> bytes:
    """The module with variable `new` wherever it refers to `old`, which it only declares."""
    # The summary's lines, which start with a caret, name it too. LTO does as well without them.
    text = re.sub(rb"(?m)^(?:@%b = external |\^\d).*\n" % re.escape(encode(old)), b"", text)
    return _REFERENCE.sub(lambda it: b"@" + encode(new) + it[2] if it[1] == encode(old) else it[0], text)


def symbol(name: bytes) -> str:
    return unquote(name).removeprefix("\x01")


def unquote(text: bytes) -> str:
    """A name or a string as LLVM prints it: in quotes and with escapes, if it has more than plain characters."""
    if not text.startswith(b'"'):
        return decode(text)
    parts = re.split(rb"\\([0-9A-F]{2}|\\)", text[1:-1])
    parts[1::2] = [escape if escape == b"\\" else bytes([int(escape, 16)]) for escape in parts[1::2]]
    return decode(b"".join(parts))
