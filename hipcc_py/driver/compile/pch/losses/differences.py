"""Finds what a project's headers lose by being precompiled, from the IR that clang makes of them in both ways."""

from collections.abc import Iterator

from hipcc_py.bundler.base.binary import encode
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.host.offload_entries import ENTRY_PREFIX
from hipcc_py.bundler.llvm.ir_text import IrModule

from .initialisers import swapped_initialisers

_ONLY_IF_USED = {b"internal", b"private", b"linkonce_odr", b"weak", b"available_externally"}


def between(every_function: IrModule, precompiled: IrModule) -> Iterator[str]:
    """`every_function` is from a plain parse of the headers, which also generated what nothing uses."""
    if every_function.assembly != precompiled.assembly:
        yield "file-scope assembly would come out in another order"
    for first, second in swapped_initialisers(every_function, precompiled):
        yield f"{demangle(second)} would be initialised before {demangle(first)}"
    unregistered = set(_registered_on_use(every_function)).difference(_registered_on_use(precompiled))
    unregistered &= precompiled.variables.keys()  # one that no generated code refers to needs no registration
    for name in sorted(unregistered | (_visible(every_function) - _visible(precompiled))):
        yield f"{demangle(name)} would be lost"


def reminder_of_variables(module: IrModule, is_for_device: bool) -> bytes:
    """Source that uses the device variables which the headers' host code uses.

    Clang emits and registers a static, inline or extern one only if it saw such a use, and does not save that.
    """
    used = module.list_of("llvm.compiler.used") if is_for_device else _registered_on_use(module)
    variables = {name for name, each in module.variables.items() if each.kind != b"alias"}
    names = [demangle(name) for name in used if name in variables and not name.startswith(("__hip_", "__clang_"))]
    uses = "".join(f"(void)&::{name.replace('(anonymous namespace)::', '')}; " for name in names)
    return f"static inline void __hipcc_py_uses() {{ {uses}}}\n".encode() if uses else b""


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
