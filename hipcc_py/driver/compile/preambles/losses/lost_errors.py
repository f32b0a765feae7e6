"""Keeps the errors that clang does not save in a precompiled header.

What a `__host__ __device__` function may not do on one side is an error only once that side uses the function. Clang
holds such errors back until then, and forgets them when it precompiles. So we have it generate every function of the
headers once, and watch those that reach for the other side. A pass that generates one of them is run again plainly.
"""

import re
from collections.abc import Sequence

from hipcc_py.bundler.llvm.ir_text import Function, IrModule

# The IR does not say which side a function is for. Two attributes that HIP code has no use for are made to.
MARKS = b"""
#undef __device__
#undef __host__
#define __device__ __attribute__((device, noduplicate))
#define __host__ __attribute__((host, returns_twice))
"""
_DEVICE_MARK, _HOST_MARK = b"noduplicate", b"returns_twice"
_OF_DEVICE_LIBRARIES = ("__ocml_", "__ockl_", "__oclc_", "__llvm_")
_INTERNAL = re.compile(r"_Z(L|N\w*L\d)")
_DUMPED = re.compile(rb"(?m)^define [^@\n]*@\"?([^\"(]+)")


def functions_to_watch(module: IrModule, is_for_device: bool, with_assembly: bool = True) -> tuple[str, ...]:
    """`module` has every function of the headers, compiled with `MARKS`."""
    is_foreign = _is_for_host if is_for_device else _is_for_device
    foreign = {name for name, each in module.functions.items() if not name.startswith("llvm.") and is_foreign(each)}
    if is_for_device:
        undefined = (each for each in module.variables.values() if b"external" in each.words)
        foreign |= {each.name for each in undefined if b"addrspace(3)" not in each.words}
    return tuple(
        name
        for name, each in module.functions.items()
        if each.body and ((with_assembly and b" asm " in each.body) or not foreign.isdisjoint(each.uses().symbols))
    )


def watching(functions: Sequence[str]) -> list[str]:
    """The options that make a pass print these functions, if it generates them, before any is inlined."""
    options = ["-print-before=annotation2metadata,always-inline"]
    options += [f"-filter-print-funcs={name}" for name in functions]
    return [word for option in options for word in ("-mllvm", option)] if functions else []


def generated(stderr: bytes) -> set[str]:
    return {name.decode(errors="replace") for name in _DUMPED.findall(stderr)} if b"IR Dump" in stderr else set()


def _is_for_host(function: Function) -> bool:
    if function.has(_DEVICE_MARK) or function.name.startswith(_OF_DEVICE_LIBRARIES):
        return False
    return function.has(_HOST_MARK) or not function.body


def _is_for_device(function: Function) -> bool:
    if function.has(_DEVICE_MARK):
        return not function.has(_HOST_MARK)
    # Those of clang's wrapper header come before the marks. They are static, and the host's pass leaves them undefined.
    return not function.body and (
        function.name.startswith(_OF_DEVICE_LIBRARIES) or bool(_INTERNAL.match(function.name))
    )
