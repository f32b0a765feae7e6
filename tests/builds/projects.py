"""The small project that every build system builds: a kernel in a static -fgpu-rdc library, and one beside `main`."""

import sys
from pathlib import Path

from tests.support.sandbox import TINY, Sandbox

VENV_BIN = Path(sys.executable).parent
# CMake refuses "hipcc" in a compiler's path, and a space tests every script's quoting.
AWKWARD = "my hipcc tools"
KERNELS = ["in_library", "in_main"]
# Spares the build systems' own probes HIP's headers too.
QUICK = {"HIPCC_COMPILE_FLAGS_APPEND": TINY, "HIPFLAGS": TINY}

_PRELUDE = """
#ifndef KERNEL
#include <hip/hip_runtime.h>
#define KERNEL(name) extern "C" __global__ void name(int *out)
#define LAUNCH(kernel) kernel<<<1, 1>>>(nullptr)
#endif
"""
_SOURCES = {
    "helper": "__device__ int helper() { return 7; }",
    "library": """
        __device__ int helper();
        KERNEL(in_library) { *out = helper(); }
        void run_library() { LAUNCH(in_library); }""",
    "main": """
        void run_library();
        KERNEL(in_main) {}
        int main() { run_library(); LAUNCH(in_main); return hipDeviceSynchronize(); }""",
}


def write_sources(box: Sandbox, suffix: str = ".cpp", folder: str = ".") -> None:
    for name, source in _SOURCES.items():
        box.write(f"{folder}/{name}{suffix}", _PRELUDE + source)


def make_prefix(box: Sandbox, name: str = "prefix", env: dict[str, str] | None = None) -> Path:
    assert box.hipcc(["prefix", name], env).stdout == f"{box / name}\n"
    return box / name


def assert_runs(box: Sandbox, program: str, targets: tuple[str, ...] = ("gfx90a",)) -> None:
    assert box.kernels(program) == dict.fromkeys(targets, KERNELS)
    assert box.launch(program).kernels == KERNELS
