"""Keeps a source's lambdas from getting the names of those in its precompiled header.

Outside any function, clang tells lambdas of one signature apart by counting, and it does not save the count. Two
lambdas then become one function. So the source is given unused lambdas first, which bring the count to where it was.
"""

import re
from collections.abc import Callable, Iterable

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.llvm.ir_text import IrModule

Lambda = tuple[str, str, int]  # its namespace, its parameters, and its number among those with both the same

_CLOSURE = re.compile(r"((?:\w+::)*)\{lambda(\([^{}]*\))#(\d+)\}::")
_CLOSURE_TYPE = re.compile(rb'%"?class\.(\S*::)?anon\b')


def counted_lambdas(module: IrModule, ir_with: Callable[[bytes], IrModule]) -> tuple[Lambda, ...] | None:
    """Those of the headers; None if one cannot be imitated. `ir_with` compiles text after the precompiled header."""
    holders = _holders(module)
    # A lambda that nothing calls has no function until its address is taken.
    uses = "".join(f"{{ auto taken = &decltype(::{name})::operator(); }}" for name in holders)
    taking = f'extern "C" __attribute__((host, device)) void __hipcc_py_lambdas() {{ {uses} }}'
    symbols = [*module.functions, *(ir_with(taking.encode()).functions if holders else ())]
    matches = [_CLOSURE.match(demangle(symbol)) for symbol in symbols if _is_counted(symbol)]
    found = {(each[1], each[2], int(each[3])) for each in matches if each}
    return tuple(sorted(found)) if all(matches) and len(found) >= len(holders) else None


def placeholders(lambdas: Iterable[Lambda]) -> bytes:
    counts = {(namespace, parameters): number for namespace, parameters, number in sorted(lambdas)}
    lines: list[str] = []
    for (namespace, parameters), count in counts.items():
        names = namespace.split("::")[:-1]
        for _ in range(count):
            variable = f"static auto __hipcc_py_lambda{len(lines)} = []{parameters} {{}};"
            lines.append("".join(f"namespace {name} {{ " for name in names) + variable + " }" * len(names) + "\n")
    return "".join(lines).encode()


def _holders(module: IrModule) -> list[str]:
    """The variables of a namespace that hold a lambda."""
    return [
        re.sub(r"\[abi:\w+\]", "", demangle(each.name))
        for each in module.variables.values()
        if _CLOSURE_TYPE.match(each.value)
        and b"comdat" not in each.value
        and not each.name.startswith(("_ZZ", "__const"))
    ]


def _is_counted(symbol: str) -> bool:
    """Whether a function belongs to a lambda that only its place in a namespace tells from others."""
    position = start.end() if (start := re.match(r"_ZNK?", symbol)) else 0
    while start and (length := re.compile(r"[1-9]\d*").match(symbol, position)):
        position = length.end() + int(length[0])
    return bool(start) and symbol.startswith("Ul", position)
