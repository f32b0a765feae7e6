"""Works around a fault of clang 15 to 24 with `-fgpu-rdc` (test_static_variables.py).

When host code first mentions a `static __device__` variable, clang renames it to `<name>.static.<cuid>`. Device code
above that point keeps the old name, which nothing defines. We point those references at the definition.
"""

import os
from collections.abc import Iterable
from functools import reduce

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.ir_text import IrModule, with_declaration_replaced
from hipcc_py.linker.inputs.objects import DeviceModule
from hipcc_py.linker.interface.jobs import Job
from hipcc_py.linker.interface.protocols import Driver

from .bitcode_files import BitcodeFiles


def mend_lost_statics(modules: Iterable[DeviceModule], files: BitcodeFiles, tools: str, driver: Driver) -> None:
    """Whatever cannot be mended stays undefined, and the link says so."""
    for module in modules:
        defined = {name.partition(".static.")[0]: name for name in module.defined if ".static." in name}
        lost = {name: defined[name] for name in module.needed if name in defined} if defined else {}
        if not lost or not all(os.access(os.path.join(tools, tool), os.X_OK) for tool in ("llvm-dis", "llvm-as")):
            continue
        (printed,) = driver.run([Job([os.path.join(tools, "llvm-dis"), files.path(module), "-o", "-"])])
        text, mended = driver.scratch_path("unit.ll"), driver.scratch_path("unit.bc")
        write_chunks(text, [reduce(_redirected, lost.items(), printed.stdout)])
        if not printed.status and not driver.run([Job([os.path.join(tools, "llvm-as"), text, "-o", mended])])[0].status:
            write_chunks(files.path(module), [map_file(mended)])


def _redirected(text: bytes, names: tuple[str, str]) -> bytes:
    functions = IrModule(text).functions.values()
    if any(set(each.uses().symbols) >= set(names) for each in functions):
        return text  # here the optimiser has taken them for two variables
    return with_declaration_replaced(text, *names)
