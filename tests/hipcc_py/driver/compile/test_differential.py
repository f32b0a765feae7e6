"""Generated sources and flags, compiled plainly and from a warm cache, and compared whole.

Between them, the first two seeds include every header of the closed list. DIFFERENTIAL_SEEDS=50 tries more.
"""

import os
import random

import pytest

from hipcc_py.driver.compile.passes.toolchain_headers import LIBRARIES, LISTED
from tests.support.cached_compiles import assert_same_with_cache, compile_once, last_report
from tests.support.toolchains import ROCM_7, on_every_toolchain, on_toolchains

SEEDS = range(int(os.environ.get("DIFFERENTIAL_SEEDS", 2)))

FLAGS = (
    ("-O0", "-O1", "-O2", "-O3", "-Os"),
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
USES = """
    using namespace thrust::placeholders;
    void twice(int *p) { thrust::transform(thrust::device, p, p + 9, p, _1 * 2); }
    __global__ void sum(int *p) { *p = hipcub::BlockReduce<int, 64>().Sum(p[threadIdx.x]); }
    __global__ void shuffle(int *p) { *p = rocprim::warp_shuffle_up(*p, 1); }
"""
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


@on_every_toolchain
@pytest.mark.parametrize("seed", SEEDS)
def test_warm_cache_changes_nothing(box, seed):
    chance = random.Random(f"{seed} {box.toolchain.name}")
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")
    flags = " ".join(map(chance.choice, FLAGS)) + " -Iinclude" + " -fgpu-rdc" * (seed % 2)
    start = includes([*NEEDED, *listed_headers(seed, box.toolchain)])
    is_fragile = box.toolchain.major == 15  # it crashes on some of these, or refuses its own precompiled header

    box.write("a.hip", start + declarations(chance, 10))
    result, reused = assert_same_with_cache(box, flags, eagerly=True)
    assert (result.status == 0 and reused) or is_fragile, result.diagnostics

    box.write("include/own.h", "#pragma once\n" + start + declarations(chance, 20))
    box.write("b.hip", '#include "own.h"\n' + declarations(chance, 30))
    result, reused = assert_same_with_cache(box, flags, source="b.hip", eagerly=True)
    assert (result.status == 0 and reused) or is_fragile, result.diagnostics

    box.write("include/late.h", "#pragma once\nstruct Late { int rank; };\n" + start)
    box.write("d.hip", '#include "late.h"\n' + declarations(chance, 40))
    if box.toolchain.major >= 19 and seed % 2 == (box.toolchain is not ROCM_7):  # each seed takes half a minute
        assert_same_with_cache(box, flags, source="d.hip", eagerly=True)
        assert "wrapper.h was precompiled" not in last_report(box)
        assert "is not precompiled" not in last_report(box)

    box.write("c.hip", start + chance.choice(ERRORS))
    assert_same_with_cache(box, flags, source="c.hip")


@on_toolchains(ROCM_7)
def test_libraries_change_nothing(box):
    box.variables["HIPCC_PY_CACHE"] = str(box.folder.parent / "cache")
    box.write("first.hip", "")
    box.write("a.hip", includes(["cstring", *NEEDED, *sorted(LIBRARIES)]) + declarations(random.Random(0), 1) + USES)
    flags = "--offload-arch=gfx942 -O1 -MD -Wall"
    compile_once(box, flags, "first.hip", eagerly=True)
    result, reused = assert_same_with_cache(box, flags, eagerly=True)
    assert (result.status, reused) == (0, 2)
    assert "thrust/unique.h was precompiled" in last_report(box)
    assert "not precompiled" not in last_report(box)
