"""Finds what a project's headers lose by being precompiled, from the IR that clang makes of them in both ways."""

import re
from collections.abc import Iterator

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.host.offload_entries import ENTRY_PREFIX
from hipcc_py.bundler.llvm.ir_text import IrModule

from .initialisers import swapped_initialisers
from .lambdas import has_counted_lambdas

# It follows the headers, and shows the state in which their pragmas leave the compiler.
PROBE = b"""
extern "C" __attribute__((host, device)) float __hipcc_py_probe(float a, float b) {
  struct Padded { char c; double d; };
  return a * b + sizeof(Padded) + __COUNTER__;
}
"""
_PROBE = "__hipcc_py_probe"
_ONLY_IF_USED = {b"internal", b"private", b"linkonce_odr", b"weak", b"available_externally"}
_NAME_OF_SOURCE = re.compile(rb"\n(; ModuleID|source_filename) = .*|_GLOBAL__sub_I_[\w.]*")
_NUMBERED = re.compile(rb",? ![\w.]+ !\d+|\n +(#dbg_|call void @llvm\.dbg).*|#\d+")


def differences(every_function: IrModule, precompiled: IrModule) -> Iterator[str]:
    """`every_function` is from a plain parse of the headers, which also generated what nothing uses."""
    if _probe(every_function) != _probe(precompiled):
        yield "a pragma's effect would be lost"
    if every_function.assembly != precompiled.assembly:
        yield "file-scope assembly would come out in another order"
    for first, second in swapped_initialisers(every_function, precompiled):
        yield f"{demangle(second)} would be initialised before {demangle(first)}"
    unregistered = set(_registered_on_use(every_function)).difference(_registered_on_use(precompiled))
    unregistered &= precompiled.variables.keys()  # one that no generated code refers to needs no registration
    for name in sorted(unregistered | (_visible(every_function) - _visible(precompiled))):
        yield f"{demangle(name)} would be lost"


def library_differences(
    plain: IrModule, every_function: IrModule, precompiled: IrModule, is_for_device: bool
) -> Iterator[str]:
    """Nobody vouches for a library, so nothing may differ, and nothing may need mending."""
    if _NAME_OF_SOURCE.sub(b"", plain.text) != _NAME_OF_SOURCE.sub(b"", precompiled.text):
        yield "its definitions would come out otherwise"
    if reminder_of_variables(every_function, is_for_device):
        yield "its host code uses a device variable"
    if has_counted_lambdas(every_function):
        yield "it has a lambda outside any function"


def reminder_of_variables(module: IrModule, is_for_device: bool) -> bytes:
    """Source that uses the device variables which the headers' host code uses.

    Clang emits and registers a static, inline or extern one only if it saw such a use, and does not save that.
    """
    used = module.list_of("llvm.compiler.used") if is_for_device else _registered_on_use(module)
    variables = {name for name, each in module.variables.items() if each.kind != b"alias"}
    names = [demangle(name) for name in used if name in variables and not name.startswith(("__hip_", "__clang_"))]
    uses = "".join(f"(void)&::{name.replace('(anonymous namespace)::', '')}; " for name in names)
    return f"static inline void __hipcc_py_uses() {{ {uses}}}\n".encode() if uses else b""


def _probe(module: IrModule) -> tuple[object, ...]:
    probe = module.functions[_PROBE]
    return probe.words, probe.attributes, _NUMBERED.sub(b"", probe.heading + probe.body)


def _visible(module: IrModule) -> set[str]:
    """The definitions that other code can find by name."""
    symbols = [(each.name, each.words) for each in module.variables.values() if each.is_defined]
    symbols += [(each.name, each.words) for each in module.functions.values() if each.body]
    return {name for name, words in symbols if not _ONLY_IF_USED.intersection(words) and not name.startswith("llvm.")}


def _registered_on_use(module: IrModule) -> list[str]:
    """The host's device variables that are registered, or get the name that finds them, only once they are used."""
    function = module.functions.get("__hip_register_globals")
    names = set(function.uses().symbols) if function else set()
    records = (each for each in module.variables.values() if each.name.startswith(ENTRY_PREFIX))
    names.update(name for record in records for name in record.uses().symbols)
    shadows = (each for each in module.variables.values() if each.name in names and b"undef" in each.value)
    return [each.name for each in shadows if b"comdat" in each.value or encode(f"{each.name}.static.") in module.text]
