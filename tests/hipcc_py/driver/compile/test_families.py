"""Targets whose tokens and features are equal share a front end, and get the objects that they would alone."""

import pytest

from tests.support.cached_compiles import QUICK, assert_same_with_cache, last_report, precompiled, use_tiny_toolchain
from tests.support.splitting import reuse
from tests.support.toolchains import CLANG_19, CLANG_23, CLANG_24, ROCM_7, on_toolchains

RDNA3 = "--offload-arch=gfx1100,gfx1101,gfx1102"
FLAGS = f"{QUICK} -MD"
DEFINES_N = "#ifdef __gfx1100__\n#define N {}\n#else\n#define N {}\n#endif\n"


def shared_front_ends(box, source, flags=RDNA3):
    use_tiny_toolchain(box)
    box.write("a.hip", source)
    result, _ = assert_same_with_cache(box, f"{FLAGS} {flags}")
    return result.status, reuse(last_report(box), "front ends")[0]


@on_toolchains(CLANG_19, ROCM_7, CLANG_23, CLANG_24)
def test_each_target_gets_its_own_device_library_and_warnings(box):
    source = """
        extern "C" __device__ float __ocml_sin_f32(float);
        extern "C" __constant__ const int __oclc_ISA_version;
        KERNEL(k) { int unused; *out = __ocml_sin_f32(*out) + __oclc_ISA_version; }
    """
    assert shared_front_ends(box, source, f"{RDNA3},gfx1030,gfx1031,gfx1010") == (0, 3)


@on_toolchains(ROCM_7)
@pytest.mark.parametrize(
    ("source", "shared"),
    [
        ("#ifdef __gfx1101__\nKERNEL(k) {}\n#endif\nKERNEL(other) {}", 1),
        ("#define IS(n) __g##fx##n##__\nKERNEL(k) {\n#if IS(1100)\n*out = 1;\n#endif\n}", 1),
        ("#ifdef __gfx1102__\n#warning odd one\n#endif\nKERNEL(k) {}", 1),
        ('#if defined(__gfx1102__) && __has_include("a.hip")\n#include <__clang_hip_runtime_wrapper.h>\n#endif', 2),
        ("#ifdef __amdgcn_processor__\nKERNEL(k) { *out = __amdgcn_processor__[6]; }\n#endif", 0),
        ("KERNEL(k) {\n#pragma clang loop unroll(full)\nfor (int i = 0; out[i] > 3; i++) out[i + 9]++; }", 2),
        (DEFINES_N.format(2, 8) + "KERNEL(k) {\n#pragma unroll N\nfor (int i = 0; i < out[99]; i++) out[i]++; }", 0),
        (DEFINES_N.format("int unused", "int unused") + "KERNEL(k) { N; }", 0),
    ],
    ids=["macro", "pasted-macro", "warning", "no-function", "processor", "back-end-warns", "pragma", "macro-in-note"],
)
def test_only_equal_tokens_are_shared(box, source, shared):
    assert shared_front_ends(box, source) == (0, shared)


@on_toolchains(CLANG_19, ROCM_7, CLANG_24)
@pytest.mark.parametrize("setting", ["toolchain", "common.h"])
@pytest.mark.parametrize(("odd_one", "headers"), [("", 2), ("#ifdef __gfx1102__\nKERNEL(odd) {}\n#endif", 3)])
def test_passes_that_run_whole_share_a_precompiled_header(box, setting, odd_one, headers):
    use_tiny_toolchain(box)
    box.write("common.h", "#pragma once\n#warning of the header\n")
    box.write(
        "a.hip",
        f"""
        #include "common.h"
        #pragma clang diagnostic ignored "-Wpass-failed"
        extern "C" __constant__ const int __oclc_ISA_version;
        {odd_one}
        KERNEL(k) {{
        #pragma clang loop unroll(full)
            for (int i = 0, unused; out[i] > 3; i++) out[i + 9] += __oclc_ISA_version;
        }}
        """,
    )
    _, reused = assert_same_with_cache(box, f"{FLAGS} {RDNA3} --hipcc-precompile={setting}", eagerly=True)
    assert (reused, precompiled(box, "")) == (4, headers)


@on_toolchains(ROCM_7)
def test_error_is_the_plain_one(box):
    assert shared_front_ends(box, "KERNEL(k) { undeclared(); }") == (1, 0)


@on_toolchains(ROCM_7, CLANG_23)
def test_builtin_that_one_target_lacks_is_refused(box):
    source = "KERNEL(k) { *out = __builtin_amdgcn_sdot4(*out, 2, 3, false); }"
    assert shared_front_ends(box, source, "--offload-arch=gfx1012,gfx1013")[0] == 1
