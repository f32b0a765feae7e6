"""Generated sources and flags, compiled plainly and from a warm cache, and compared whole.

Between them, two seeds include every header of the closed list. DIFFERENTIAL_SEEDS=50 tries that many on each clang.
"""

import os
import random

import pytest

from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.driver.compile.pch.losses import lost_errors
from hipcc_py.driver.compile.pch.toolchain_headers import LISTED
from tests.support.cached_compiles import assert_same_with_cache
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_23, CLANG_24, ROCM_7, on_toolchains

CASES = [(CLANG_15, 0), (CLANG_19, 1), (ROCM_7, 0), (ROCM_7, 1), (CLANG_24, 1)]
if count := int(os.environ.get("DIFFERENTIAL_SEEDS", 0)):
    CASES = [(toolchain, seed) for toolchain in (*dict(CASES), CLANG_23) for seed in range(count)]

FLAGS = (
    ("-O1", "-O2", "-O3", "-Os"),
    ("-std=c++17", "-std=c++20", "-std=gnu++17"),
    ("--offload-arch=gfx90a", "--offload-arch=gfx906:xnack-", "--offload-arch=gfx908"),
    ("-MD", "-MMD", "-MD -MP"),
    ("", "-Wall", "-Wall -Wextra -Wshadow", "-w"),
    ("", "", "-gline-tables-only"),
    ("", "-fPIC", "-fvisibility=hidden", "-ffunction-sections"),
    ("", "-DNDEBUG", "-D_GNU_SOURCE", "-D_GLIBCXX_ASSERTIONS"),
    ("", "", "-ffast-math", "-fgpu-flush-denormals-to-zero", "-ffp-contract=off"),
)
# Each is something that a precompiled header is known to get wrong when it is in a project's header.
DECLARATIONS = (
    "static auto lambda$ = [] { return $; }; int use$() { return lambda$(); }",
    "int next$(); namespace early$ { static int first = next$(); } static int second$ = next$();",
    "static __device__ int counter$; __global__ void count$() { counter$++; } void *address$() { return &counter$; }",
    "__constant__ float table$[4] = {1, 2, 3, $}; __global__ void look$(float *p) { *p = table$[threadIdx.x]; }",
    "template <class T> __global__ void by$(T *p) { p[threadIdx.x] *= $; } void go$() { by$<float><<<1, 1>>>(0); }",
    '__global__ void say$(int *p) { assert(p); printf("%d\\n", *p + $); }',
    "__global__ void maths$(float *p) { *p = sinf(*p) + std::max(*p, 1.f) + sqrt(double(p[$])); }",
    "__global__ void atomic$(int *p) { __shared__ int s[8]; s[*p] = atomicAdd(p, $); *p = s[1]; }",
    "int sorted$(std::vector<int> v) { std::sort(v.begin(), v.end()); return v.at($); }",
    "std::string where$() { return std::string(__FILE__) + __builtin_FILE() + std::to_string(__COUNTER__); }",
    "int unused$(int parameter) { int variable; return 1u < -$; }",
    "struct Base$ { virtual __device__ int f() = 0; }; struct Leaf$ : Base$ { __device__ int f() { return $; } };",
)
# Whether each is an error depends on the standard, and clang finds some only once the headers' functions are used.
ERRORS = (
    "__global__ void wrong(std::vector<int> *v) { v->push_back(1); }",
    "int wrong(int *p) { return atomicAdd(p, 1); }",
    "struct Odd {}; void wrong(std::vector<Odd> v) { std::sort(v.begin(), v.end()); }",
    "__global__ void wrong(int *p) { *p = std::string().size(); }",
)
NEEDED = ["hip/hip_runtime.h", "algorithm", "cassert", "string", "vector"]


def includes(names):
    return "".join(f"#include <{name}>\n" for name in names)


def declarations(chance, first):
    chosen = chance.sample(DECLARATIONS, 7)
    return "".join(text.replace("$", str(number)) + "\n" for number, text in enumerate(chosen, first))


def listed_headers(seed, toolchain):
    """One half of the list."""
    available = sorted(name for name in LISTED if "/" not in name or os.path.exists(f"/usr/include/{name}"))
    if toolchain.major > 22:  # HIP 7.2's call functions that later clangs no longer declare
        available = [name for name in available if "f16" not in name and "fp16" not in name]
    random.Random(seed // 2).shuffle(available)
    return available[seed % 2 :: 2]


@pytest.mark.parametrize(("toolchain", "seed"), CASES, ids=lambda each: getattr(each, "name", each))
def test_warm_cache_changes_nothing(box, seed):
    chance = random.Random(f"{seed} {box.toolchain.name}")
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")
    flags = " ".join(map(chance.choice, FLAGS)) + " -Iinclude" + " -fgpu-rdc" * (seed % 2)
    if box.toolchain is CLANG_15:  # it fails on its own precompiled header as C++20
        flags = flags.replace("c++20", "c++17")
    start = includes([*NEEDED, *listed_headers(seed, box.toolchain)])

    box.write("a.hip", start + declarations(chance, 10))
    result, reused = assert_same_with_cache(box, flags, eagerly=True)
    assert result.status == 0 and reused, result.diagnostics

    box.write("include/own.h", "#pragma once\n" + start + declarations(chance, 20))
    box.write("b.hip", '#include "own.h"\n' + declarations(chance, 30))
    result, reused = assert_same_with_cache(box, flags, source="b.hip", eagerly=True)
    assert result.status == 0 and reused, result.diagnostics

    box.write("c.hip", start + chance.choice(ERRORS))
    assert_same_with_cache(box, flags, source="c.hip")


@on_toolchains(CLANG_15, CLANG_19, ROCM_7, CLANG_23, CLANG_24)
@pytest.mark.parametrize("flags", ["", "-fgpu-rdc"], ids=["whole", "rdc"])
def test_error_in_a_library_function_that_the_optimiser_would_remove_is_still_given(box, flags):
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")
    kernel = '__global__ void k(int *p) { *p = std::string_view("abc", 3).substr(1).size(); }'
    box.write("a.hip", includes(["hip/hip_runtime.h", "string_view"]) + kernel)
    result, _ = assert_same_with_cache(box, f"--offload-arch=gfx90a -std=c++17 {flags}", eagerly=True)
    assert "reference to __host__ function" in result.diagnostics
    assert "that clang does not save" in box.hipcc("cache --json").stdout


@on_toolchains(CLANG_15, ROCM_7)
@pytest.mark.parametrize("side", ["device", "host"])
def test_whatever_the_listed_headers_use_of_the_other_side_is_known_by_its_name(box, side):
    """So they need no probe when they are precompiled."""
    box.write("marks.h", lost_errors.MARKS.decode())
    names = ["hip/hip_runtime.h", *listed_headers(0, box.toolchain), *listed_headers(1, box.toolchain)]
    box.write("all.hip", includes(names))
    flags = f"--offload-arch=gfx90a -std=c++{17 if box.toolchain is CLANG_15 else 20} --cuda-{side}-only -nogpulib -w"
    flags += " -include marks.h -femit-all-decls -Xclang -disable-llvm-passes -S -emit-llvm"
    flags += " --no-gpu-bundle-output" * (side == "device")
    box.hipcc(f"{flags} all.hip -o all.ll")
    module = IrModule((box / "all.ll").read_bytes())
    declared = {each.name for each in (*module.functions.values(), *module.variables.values()) if not each.is_defined}
    watched = lost_errors.functions_to_watch(module, side == "device")
    assert len(watched) > 3
    for name in watched:
        used = declared.intersection(module.functions[name].uses().symbols)
        is_c = lambda symbol: not symbol.startswith(("_Z", "llvm."))  # noqa: E731
        assert any(lost_errors.is_of_other_side(each, side == "device", is_c) for each in used), (name, used)
