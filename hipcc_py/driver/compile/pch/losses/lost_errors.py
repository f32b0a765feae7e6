"""Keeps the errors that clang does not save in a precompiled header.

What a `__host__ __device__` function may not do on one side is an error only once that side uses the function. Clang
holds such errors back until then, and forgets them when it precompiles. So a pass whose IR, before any optimisation,
could hide one is run again plainly.

- A project's headers are probed once for the functions that reach for the other side. Those are watched.
- The toolchain's need no probe: what they reach for has telling names, as `test_differential.py` shows.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from hipcc_py.bundler.base.binary import decode, map_file
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.ir_text import Function, IrModule
from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.driver.compile.passes.context import Context
from hipcc_py.linker.interface.jobs import Outcome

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
_DUMPED = re.compile(rb'\ndefine [^@\n]*@"?([^"(]+)')
_DUMPED_UNDEFINED = re.compile(rb"\n(?:declare [^@\n]*@([\w.$]+)|@([\w.$]+) = external (?![^\n]*addrspace\(3\)))")
# The C++ library's names, and `new` and `delete`.
_OF_THE_HOST = re.compile(r"_Z(T[VIS])?N?K?(St|S[absiod]|9__gnu_cxx|10__cxxabiv1|n[wa]|d[la])|__cxa_|__gxx_")
# The device libraries' names, static ones, and HIP's intrinsics.
_OF_THE_DEVICE = re.compile(r"__(ocml|ockl|oclc|llvm)_|_Z(L|N12_GLOBAL__N_|\d+__(?!device_stub__))")


def can_show_ir(cc1: Cc1, context: Context) -> bool:
    """Whether we can see all of a pass's IR before any optimisation. At -O0, no pass of LLVM shows it only once."""
    return cc1.is_front_end or (context.traits.dumps_ir_to_files and cc1.value("-O") not in ("", "0"))


def showing_unoptimised(cc1: Cc1, watched: Sequence[str], is_listed: bool, folder: str, context: Context) -> Cc1:
    """A whole pass, which also prints its IR before any optimisation: all of it into `folder`, or what is watched."""
    if is_listed and can_show_ir(cc1, context):
        options = ["-print-before=annotation2metadata", f"-ir-dump-directory={folder}"]
    elif watched:
        options = [
            "-print-before=annotation2metadata,always-inline",
            *(f"-filter-print-funcs={each}" for each in watched),
        ]
    else:
        return cc1
    return cc1.plus(*(word for option in options for word in ("-mllvm", option)))


def generated(watched: Sequence[str], cc1: Cc1, outcome: Outcome) -> set[str]:
    """The watched functions that a pass has generated."""
    if cc1.is_front_end and not outcome.status:
        return bitcode.names_among(map_file(cc1.output), watched)
    return set(map(decode, _DUMPED.findall(outcome.stderr))) if b"IR Dump" in outcome.stderr else set()


def reach_for_other_side(cc1: Cc1, folder: str, is_in_headers: Callable[[str], bool]) -> str:
    """A symbol that a pass left undefined, and that the toolchain's headers may declare for the other side."""
    undefined = _undefined(cc1, folder)
    return next((name for name in undefined if is_of_other_side(name, cc1.is_for_device, is_in_headers)), "")


def is_of_other_side(name: str, is_for_device: bool, is_in_headers: Callable[[str], bool]) -> bool:
    if not is_for_device:
        return bool(_OF_THE_DEVICE.match(name))
    if name.startswith(_OF_DEVICE_LIBRARIES):
        return False
    return bool(_OF_THE_HOST.match(name)) or is_in_headers(name) or is_in_headers(f"__builtin_{name}")


def _undefined(cc1: Cc1, folder: str) -> Iterator[str]:
    if cc1.is_front_end:
        symbols = bitcode.read_module(map_file(cc1.output)).symbols
        undefined = (each for each in symbols if not each.defined and each.kind != "lds")
        yield from (each.name for each in undefined if not (each.kind == "variable" and each.weak))  # as threadIdx is
        return
    if not (dumps := os.listdir(folder)):
        raise Error("clang does not show the IR, which may hide an error")
    for name in dumps:
        yield from (decode(b"".join(each)) for each in _DUMPED_UNDEFINED.findall(map_file(f"{folder}/{name}")))


def functions_to_watch(module: IrModule, is_for_device: bool) -> tuple[str, ...]:
    """`module` has every function of the headers, compiled with `MARKS`."""
    is_foreign = _is_for_host if is_for_device else _is_for_device
    foreign = {name for name, each in module.functions.items() if not name.startswith("llvm.") and is_foreign(each)}
    if is_for_device:
        undefined = (each for each in module.variables.values() if b"external" in each.words)
        foreign |= {each.name for each in undefined if b"addrspace(3)" not in each.words}
    return tuple(name for name, each in module.functions.items() if each.may_refer_to(foreign))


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
