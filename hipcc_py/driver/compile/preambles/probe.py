"""Finds what a project's headers lose by being precompiled, from the IR that clang makes of them in both ways."""

import re
from collections.abc import Iterator

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.llvm.ir_text import IrModule

# It follows the headers, and shows the state in which their pragmas leave the compiler.
PROBE = b"""
extern "C" __attribute__((host, device)) float __hipcc_py_probe(float a, float b) {
  struct Padded { char c; double d; };
  return a * b + sizeof(Padded) + __COUNTER__;
}
"""
_PROBE = "__hipcc_py_probe"
_ONLY_IF_USED = {b"internal", b"private", b"linkonce_odr", b"weak", b"available_externally"}
_NUMBERED = re.compile(rb",? ![\w.]+ !\d+|\n +(#dbg_|call void @llvm\.dbg).*|#\d+")


def differences(every_function: IrModule, precompiled: IrModule) -> Iterator[str]:
    """`every_function` is from a plain parse of the headers, which also generated what nothing uses."""
    if _probe(every_function) != _probe(precompiled):
        yield "a pragma's effect would be lost"
    if every_function.assembly != precompiled.assembly:
        yield "file-scope assembly would come out in another order"
    order = initialisation_order(precompiled)
    if list(filter(set(order).__contains__, initialisation_order(every_function))) != order:
        yield "globals would be initialised in another order"
    for name in sorted(_visible(every_function) - _visible(precompiled)):
        yield f"{demangle(name)} would be lost"
    if any(map(_is_numbered_lambda, every_function.functions)) or _has_lambda_variable(every_function):
        yield "a lambda outside any function could be taken for one in the source"


def reminder_of_variables(module: IrModule, is_for_device: bool) -> bytes:
    """Source that uses the device variables which the headers' host code uses.

    Clang emits and registers a static, inline or extern one only if it saw such a use, and does not save that.
    """
    used = module.list_of("llvm.compiler.used") if is_for_device else _registered_on_use(module)
    names = [demangle(name) for name in used if name in module.variables and not name.startswith("__hip_")]
    uses = "".join(f"(void)&::{name.replace('(anonymous namespace)::', '')}; " for name in names)
    return f"#pragma clang system_header\nstatic inline void __hipcc_py_uses() {{ {uses}}}\n".encode() if uses else b""


def _probe(module: IrModule) -> tuple[object, ...]:
    probe = module.functions[_PROBE]
    return probe.words, probe.attributes, _NUMBERED.sub(b"", probe.heading + probe.body)


def initialisation_order(module: IrModule) -> list[str]:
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
    return {name for name, words in symbols if not _ONLY_IF_USED.intersection(words) and not name.startswith("llvm.")}


def _registered_on_use(module: IrModule) -> list[str]:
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
