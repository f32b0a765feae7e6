"""One small -fgpu-rdc program, linked in every way that real builds do."""

from typing import NamedTuple

import pytest

from tests.support import fat_binary
from tests.support.messages import assert_mentions
from tests.support.sandbox import RDC, Sandbox
from tests.support.toolchains import on_every_toolchain

SOURCES = {
    "main.hip": """
        #include <hip/hip_runtime.h>
        int launch(int *);
        extern "C" __global__ void main_kernel(int *out) { out[threadIdx.x] = 1; }
        int main() {
          int *out;
          if (hipMalloc(&out, 256) != hipSuccess) return 1;
          main_kernel<<<1, 64>>>(out);
          if (hipGetLastError() != hipSuccess || launch(out)) return 1;
          return hipDeviceSynchronize();
        }
    """,
    "kern.hip": """
        #include <hip/hip_runtime.h>
        extern __device__ int twice(int);
        extern "C" __global__ void lib_kernel(int *out) { out[threadIdx.x] = twice(threadIdx.x); }
        int launch(int *out) {
          lib_kernel<<<1, 64>>>(out);
          return hipGetLastError();
        }
    """,
    "dev.hip": """
        // Device code only: no host symbol ever asks for this file.
        #include <hip/hip_runtime.h>
        __device__ int counter;
        __device__ int twice(int x) { return 2 * x + counter; }
    """,
    "dup.hip": """
        // A second definition that an archive's lazy rules leave out.
        #include <hip/hip_runtime.h>
        __device__ int twice(int x) { return x + x; }
    """,
    "unused.hip": """
        // Nothing uses this file, so its dangling reference must not matter.
        #include <hip/hip_runtime.h>
        extern __device__ int nowhere(int);
        extern "C" __global__ void unused_kernel(int *out) { *out = nowhere(1); }
    """,
    "hostmain.cpp": """
        // Plain C++: every kernel of the program is in a library.
        extern "C" int hipMalloc(void **, unsigned long);
        extern "C" int hipDeviceSynchronize();
        int launch(int *);
        int main() {
          void *out;
          return hipMalloc(&out, 256) || launch(static_cast<int *>(out)) || hipDeviceSynchronize();
        }
    """,
    "plain.cpp": """
        int plain() { return 7; }
    """,
}
# The same sources, built for particular xnack and sramecc modes.
VARIANTS = {
    "kern-off.o": "kern.hip --offload-arch=gfx90a:xnack-",
    "main-on.o": "main.hip --offload-arch=gfx90a:xnack+",
    "kern-both.o": "kern.hip --offload-arch=gfx90a:xnack- --offload-arch=gfx90a:xnack+",
    "dev-ecc.o": "dev.hip --offload-arch=gfx90a:sramecc+",
    "kern-noecc.o": "kern.hip --offload-arch=gfx90a:sramecc-",
}
PACKAGING = """
    c++ -fPIC -c hostmain.cpp plain.cpp
    mkdir lib a b 'my libs'
    ar rcs lib/libk.a kern.o dev.o
    ar rcs libmixed.a plain.o kern.o dev.o
    ar rcs libunused.a unused.o kern.o dev.o
    ar rcs libdup.a kern.o dev.o dup.o
    ar rcsT libthin.a kern.o dev.o
    cp kern.o a/x.o; cp dev.o b/x.o; ar qcs libsame.a a/x.o b/x.o
    ar rcs libkern.a kern.o; ar rcs libdev.a dev.o
    cp lib/libk.a k.lib; cp lib/libk.a 'my libs/libk.a'
    echo 'lib/libk.a' > k.rsp
    echo 'INPUT(lib/libk.a)' > libscript.so
    ld -r kern.o dev.o -o merged.o
"""


class Case(NamedTuple):
    arguments: str
    kernels: tuple[str, ...] = ("lib_kernel", "main_kernel")
    targets: tuple[str, ...] = ("gfx90a",)
    error: tuple[str, ...] = ()  # words that the message must hold
    env: dict[str, str] | None = None


CASES = {
    "objects": Case(f"{RDC} main.o kern.o dev.o"),
    "path": Case(f"{RDC} main.o lib/libk.a"),
    "dash-l": Case(f"{RDC} main.o -Llib -lk"),
    "l-colon": Case(f"{RDC} main.o -Llib -l:libk.a"),
    "Wl-l": Case(f"{RDC} main.o -Wl,-Llib,-lk"),
    "Wl-path": Case(f"{RDC} main.o -Wl,lib/libk.a"),
    "library-path": Case(f"{RDC} main.o -lk", env={"LIBRARY_PATH": "lib"}),
    "spaces": Case(f"{RDC} main.o 'my libs/libk.a'"),
    "odd-name": Case(f"{RDC} main.o k.lib"),
    "rsp": Case(f"{RDC} main.o @k.rsp"),
    "Wl-rsp": Case(f"{RDC} main.o -Wl,@k.rsp"),
    "script": Case(f"{RDC} main.o -L. -lscript"),
    "host-main": Case(f"{RDC} hostmain.o lib/libk.a", ("lib_kernel",)),
    "mixed": Case(f"{RDC} main.o libmixed.a"),
    "unused-member": Case(f"{RDC} main.o libunused.a"),
    "shadowed-member": Case(f"{RDC} main.o libdup.a"),
    "twice": Case(f"{RDC} main.o lib/libk.a lib/libk.a"),
    "thin": Case(f"{RDC} main.o libthin.a"),
    "same-name": Case(f"{RDC} main.o libsame.a"),
    "two-libs": Case(f"{RDC} main.o libkern.a libdev.a"),
    "reversed": Case(f"{RDC} main.o libdev.a libkern.a"),
    "archive-first": Case(f"{RDC} libdev.a main.o kern.o"),
    "group": Case(f"{RDC} main.o -Wl,--start-group libdev.a libkern.a -Wl,--end-group"),
    "whole": Case(f"{RDC} main.o -Wl,--whole-archive lib/libk.a -Wl,--no-whole-archive"),
    "ld-r": Case(f"{RDC} main.o merged.o"),
    "shared": Case(f"{RDC} -shared -Wl,--whole-archive lib/libk.a -Wl,--no-whole-archive", ("lib_kernel",)),
    "no-arch": Case("-fgpu-rdc main.o lib/libk.a"),
    "no-flags": Case("main.o lib/libk.a"),
    "narrower-link": Case("-fgpu-rdc --offload-arch=gfx90a:xnack- main.o lib/libk.a", targets=("gfx90a:xnack-",)),
    "narrower-object": Case(f"{RDC} main.o kern-off.o dev.o", targets=("gfx90a:xnack-",)),
    "both-modes": Case(f"{RDC} main.o kern-both.o dev.o", targets=("gfx90a:xnack+", "gfx90a:xnack-")),
    "clashing-modes": Case(f"{RDC} main-on.o kern-off.o dev.o", error=("main-on.o", "kern-off.o", "xnack")),
    "two-features": Case(f"{RDC} main.o kern-off.o dev-ecc.o", targets=("gfx90a:sramecc+:xnack-",)),
    "clashing-ecc": Case(f"{RDC} main.o kern-noecc.o dev-ecc.o", error=("kern-noecc.o", "dev-ecc.o", "sramecc")),
    "other-arch": Case("-fgpu-rdc --offload-arch=gfx906 main.o lib/libk.a", error=("gfx906", "gfx90a", "main.o")),
    "extra-arch": Case(f"{RDC} --offload-arch=gfx906 main.o lib/libk.a", error=("gfx906", "gfx90a", "main.o")),
    "undefined": Case(f"{RDC} main.o libkern.a", error=("twice(int)", "kern.o")),
    "duplicate": Case(f"{RDC} main.o kern.o dev.o dup.o", error=("twice(int)", "dev.o", "dup.o")),
}


def build_inputs(box: Sandbox) -> None:
    for name, source in SOURCES.items():
        box.write(name, source)
    box.hipcc(f"-fPIC {RDC} -c main.hip kern.hip dev.hip dup.hip unused.hip")
    for name, arguments in VARIANTS.items():
        box.hipcc(f"-fPIC -fgpu-rdc -c {arguments} -o {name}")
    box.run(["sh", "-ec", PACKAGING])


@on_every_toolchain
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.error])
def test_link_holds_exactly_the_needed_kernels(box, prebuilt, name):
    case = CASES[name]
    prebuilt(build_inputs)
    box.hipcc(f"{case.arguments} -o prog", case.env)
    assert box.kernels("prog") == {target: list(case.kernels) for target in case.targets}
    assert [entry.metadata_note_count() for entry in fat_binary.entries(box / "prog")] == [1] * len(case.targets)
    if "-shared" not in case.arguments:
        assert sorted(box.launch("prog").kernels) == list(case.kernels)


@on_every_toolchain
@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.error])
def test_link_fails_and_names_the_cause(box, prebuilt, name):
    case = CASES[name]
    prebuilt(build_inputs)
    assert_mentions(box.hipcc_error(f"{case.arguments} -o prog", case.env), *case.error)
