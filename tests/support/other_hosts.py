"""Builds files for hosts that the tests cannot run, Windows and AArch64, and SPIR-V, with plain clang 22."""

import shlex

from tests.support.sandbox import GFX90A, TINY, Sandbox
from tests.support.toolchains import CLANG_22

WINDOWS = "--target=x86_64-pc-windows-msvc -O2"
_RUNTIME = """
    __hipRegisterFatBinary __hipUnregisterFatBinary __hipRegisterFunction __hipRegisterVar __hipRegisterManagedVar
    __hipPushCallConfiguration __hipPopCallConfiguration hipLaunchKernel atexit
"""


def tool(box: Sandbox, command: str) -> str:
    name, *arguments = shlex.split(command)
    return box.run([str(CLANG_22.clang_folder / name), *arguments]).stdout


def compile_device(box: Sandbox, source: str, bundle: str, flags: str = GFX90A) -> None:
    tool(box, f"clang {TINY} -nogpulib -w -O2 {flags} --cuda-device-only -c {source} -o {bundle}")


def compile_host(box: Sandbox, source: str, bundle: str, output: str, flags: str) -> None:
    """The host pass alone, with a bundle that was made before."""
    flags += "" if "windows" in flags else " -fPIC"
    embed = f"-Xclang -fcuda-include-gpubinary -Xclang {bundle}"
    tool(box, f"clang {TINY} -nogpulib -w {GFX90A} {flags} --cuda-host-only {embed} -c {source} -o {output}")


def link_dll(box: Sandbox, inputs: str, output: str) -> None:
    """Against `amdhip64.lib`, an import library that is made here."""
    box.write("amdhip64.def", "\n".join(["LIBRARY amdhip64_7.dll", "EXPORTS", *_RUNTIME.split()]))
    tool(box, "llvm-dlltool -m i386:x86-64 -d amdhip64.def -l amdhip64.lib")
    tool(box, f"lld-link /dll /noentry /noimplib {inputs} amdhip64.lib /out:{output}")


def compile_spirv(box: Sandbox, output: str, *kernels: str) -> None:
    """With these kernels, and a variable `counter`."""
    body = "() addrspace(4) { store i32 1, ptr addrspace(1) @counter\n ret void }"
    lines = ["@counter = addrspace(1) global i32 0", *(f"define spir_kernel void @{name}{body}" for name in kernels)]
    box.write("spirv.ir", "\n".join(lines))
    tool(box, f"llc -mtriple=spirv64-amd-amdhsa -filetype=obj spirv.ir -o {output}")
