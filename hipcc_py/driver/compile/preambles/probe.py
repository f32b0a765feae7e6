"""Finds what a project's headers lose by being precompiled, from the IR that clang makes of them in both ways."""

import re
from collections.abc import Iterator

from hipcc_py.bundler.llvm.ir_text import IrModule

# It follows the headers, and shows the state in which their pragmas leave the compiler.
PROBE = b"""
extern "C" __attribute__((host, device)) float __hipcc_py_probe(float a, float b) {
  struct Padded { char c; double d; };
  return a * b + sizeof(Padded) + __COUNTER__;
}
"""
_PROBE = "__hipcc_py_probe"
_NUMBERED = re.compile(rb",? ![\w.]+ !\d+|\n +(#dbg_|call void @llvm\.dbg).*|#\d+")


def differences(plain: IrModule, precompiled: IrModule, every_function: IrModule) -> Iterator[str]:
    if _probe(plain) != _probe(precompiled):
        yield "a pragma's effect would be lost"
    if plain.assembly != precompiled.assembly:
        yield "file-scope assembly would come out in another order"
    if _initialisation(plain) != _initialisation(precompiled):
        yield "globals would be initialised in another order"
    for name in sorted(_visible(plain) - _visible(precompiled)) + _registered_on_use(every_function):
        yield f"{name} would be lost"
    if any(map(_is_numbered_lambda, every_function.functions)) or _has_lambda_variable(every_function):
        yield "a lambda outside any function could be taken for one in the source"


def _probe(module: IrModule) -> tuple[object, ...]:
    probe = module.functions[_PROBE]
    return probe.words, probe.attributes, _NUMBERED.sub(b"", probe.heading + probe.body)


def _initialisation(module: IrModule) -> list[str]:
    """What the constructors refer to, in the order in which they run."""

    def referred_to(name: str) -> list[str]:
        if not name.startswith(("_GLOBAL__", "__cxx_global_var_init", "__tls_init")):
            return [] if name.startswith((".", "__const", "llvm.", "__cxx_global_array_dtor")) else [name]
        return [each for other, _ in module.functions[name].references() for each in referred_to(other)]

    roots = [*module.list_of("llvm.global_ctors"), *module.list_of("llvm.global_dtors")]
    roots += ["__tls_init"] if "__tls_init" in module.functions else []
    return [each for root in roots for each in referred_to(root)]


def _visible(module: IrModule) -> set[str]:
    """The definitions that other code can find by name."""
    symbols = [(each.name, each.words) for each in module.variables.values() if each.is_defined]
    symbols += [(each.name, each.words) for each in module.functions.values() if each.body]
    return {name for name, words in symbols if b"internal" not in words and b"private" not in words}


def _registered_on_use(module: IrModule) -> list[str]:
    """Inline and extern device variables. Clang registers one only if it saw host code use it, and forgets that."""
    registration = module.functions.get("__hip_register_globals")
    names = dict(registration.references()) if registration else {}
    variables = (each for each in module.variables.values() if each.name in names and b"undef" in each.value)
    return [each.name for each in variables if b"comdat" in each.value]


def _is_numbered_lambda(symbol: str) -> bool:
    """Whether a function belongs to a lambda that only its place in a namespace tells from others."""
    position = start.end() if (start := re.match(r"_ZNK?", symbol)) else 0
    while start and (length := re.compile(r"[1-9]\d*").match(symbol, position)):
        position = length.end() + int(length[0])
    return bool(start) and symbol.startswith("Ul", position)


def _has_lambda_variable(module: IrModule) -> bool:
    """A generic lambda has no function until it is called."""
    variables = (each for each in module.variables.values() if not each.name.startswith("_ZZ"))
    return any(re.match(rb'%"?class\.(\S*::)?anon\b', each.value) and b"comdat" not in each.value for each in variables)
