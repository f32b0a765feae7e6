"""Knows which functions and variables a kernel reaches, and which kernels reach a function."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Generic, TypeVar

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.llvm.ir_tokens import placed_tokens, symbol_of

Node = TypeVar("Node", bound=Hashable)


class CallGraph(Generic[Node]):
    """To use a function is to call it or to take its address. A variable uses those whose addresses it starts with."""

    def __init__(self) -> None:
        self.uses: dict[Node, list[Node]] = {}
        self._users: dict[Node, list[Node]] = {}

    def add(self, user: Node, used: Node) -> None:
        self.uses.setdefault(user, []).append(used)
        self._users.setdefault(used, []).append(user)

    def reached_from(self, nodes: Iterable[Node]) -> list[Node]:
        """These first, and then the nearest."""
        return _closure(nodes, self.uses)

    def reaching(self, nodes: Iterable[Node]) -> list[Node]:
        return _closure(nodes, self._users)


def _closure(start: Iterable[Node], edges: Mapping[Node, list[Node]]) -> list[Node]:
    reached = list(dict.fromkeys(start))
    seen = set(reached)
    for node in reached:  # the list grows on the way
        for each in edges.get(node, ()):
            if each not in seen:
                seen.add(each)
                reached.append(each)
    return reached


def uses_in_code_object(image: CodeObject) -> Iterable[tuple[str, str]]:
    addresses = image.addresses
    return ((user.name, used.name) for user in addresses.symbols for used in addresses.used_by(user))


def globals_in_ir(text: str) -> set[str]:
    return {symbol_of(token[0]) for token in placed_tokens(encode(text)) if token[0].startswith(b"@")}
