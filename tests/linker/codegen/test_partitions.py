"""A split link against the whole-program link. No GPU would show a bad split here, so the code is compared."""

import json
import sys

import pytest

from tests.support import fat_binary
from tests.support.machine_code import profile
from tests.support.sandbox import RDC
from tests.support.splitting import link_split, reuse
from tests.support.toolchains import CLANG_15, CLANG_19, REPOSITORY, ROCM_7, on_every_toolchain, on_toolchains

CALLS = f"{RDC} --hipcc-func-supp"  # hipcc 5.2's default would inline everything within a unit
NOINLINE = "__attribute__((noinline)) __device__"
SHARED = "__attribute__((shared))"
HUNGRY = (
    "int v[40]; for (int i = 0; i < 40; i++) v[i] = ((volatile int *)p)[i]; for (int e : v) *(volatile int *)p = e;"
)

# Each: the shared unit, and what two kernels in other units do with it, and whether they must then stay together.
CONSTRUCTS = {
    "small-function": ("__device__ int f(int *p) { return *p * 3; }", False),
    "variable": ("__device__ int v = 4; __device__ int f(int *p) { return v += *p; }", False),
    "constant-table": ('__device__ int f(int *p) { return "abcdef"[*p]; }', False),
    "file-static": ("static __device__ int v; __device__ int f(int *p) { return v += *p; }", True),
    "function-static": ("__device__ int f(int *p) { static int v; return v += *p; }", True),
    "large-function": (f"{NOINLINE} int f(int *p) {{ {HUNGRY} return 0; }}", True),
    "pointer-table": (
        f"{NOINLINE} int a(int *p) {{ {HUNGRY} return 0; }} {NOINLINE} int b(int *p) {{ return 1; }}"
        "__device__ int (*table[])(int *) = {a, b}; __device__ int f(int *p) { return table[*p](p); }",
        True,
    ),
    "lds": (f"{NOINLINE} int f(int *p) {{ {SHARED} int s[64]; s[*p] = 1; return s[p[1]]; }}", True),
    "recursion": (f"{NOINLINE} int f(int *p) {{ return *p ? f(p + 1) * f(p + 2) : 1; }}", True),
}
USERS = {
    "one": "__device__ int f(int *); KERNEL(one) { *out = f(out); }",
    "two": "__device__ int f(int *); KERNEL(two) { out[1] = f(out + 2); } int main() { LAUNCH(two); }",
}


def split_and_whole(box, objects, mode="safe"):
    report = link_split(box, f"--hipcc-link={mode} {objects} -o split", {"HIPCC_PY_CACHE": "off"})
    box.hipcc(f"--hipcc-link=whole {objects} -o whole")
    assert [entry.metadata_note_count() for entry in fat_binary.entries(box / "split")] == [1]
    return report, profile(box / "split"), profile(box / "whole")


def build_users(box):
    box.compile(CALLS, **USERS, alone="KERNEL(alone) { *out = 7; }")


@on_toolchains(CLANG_15, CLANG_19)
@pytest.mark.parametrize("name", CONSTRUCTS)
def test_split_link_equals_the_whole_program(box, prebuilt, name):
    prebuilt(build_users)
    source, together = CONSTRUCTS[name]
    box.compile(CALLS, shared=source)
    report, split, whole = split_and_whole(box, "one.o two.o shared.o alone.o")
    assert split == whole
    assert box.kernels("split") == {"gfx90a": ["alone", "one", "two"]}
    if name == "lds" and box.toolchain.major == 15:
        assert "linked whole" in report
    else:
        cuids = 0 if box.toolchain is CLANG_15 else 4
        variables = name == "variable"
        assert reuse(report, "partitions")[1] == (2 if together else 3) + variables + cuids


@pytest.mark.parametrize("name", ["file-static", "function-static", "pointer-table", "large-function", "lds"])
def test_fine_split_keeps_variables_single_and_registers_enough(box, prebuilt, name):
    prebuilt(build_users)
    box.compile(CALLS, shared=CONSTRUCTS[name][0])
    report, split, whole = split_and_whole(box, "one.o two.o shared.o alone.o", "fine")
    assert split.variables == whole.variables
    for kernel in ("one", "two"):
        for needed in (".vgpr_count", ".group_segment_fixed_size"):
            assert split.metadata["gfx90a", kernel][needed] == whole.metadata["gfx90a", kernel][needed]
    assert reuse(report, "partitions")[1] == (3 if name in ("large-function", "lds") else 2)


@on_toolchains(CLANG_15, CLANG_19)
def test_constructors_stay_together_and_run_once(box):
    constructed = "__device__ int {0}; __attribute__((constructor)) __device__ void init_{0}() {{ {0} = 1; }}"
    box.compile(
        CALLS,
        one=constructed.format("a") + "__device__ int f() { return a; } int main() {}",
        two=constructed.format("b") + "KERNEL(two) { *out = b; }",
        three="__device__ int f(); KERNEL(three) { *out = f(); }",
        alone="KERNEL(alone) {}",
    )
    report, split, whole = split_and_whole(box, "one.o two.o three.o alone.o")
    assert reuse(report, "partitions")[1] > 1
    assert split == whole


@on_every_toolchain
def test_generated_programs_equal_their_whole_links(box):
    first = 100 * box.toolchain.major
    command = [sys.executable, "-m", "tests.support.compare_links", str(first), str(first + 9)]
    tally = json.loads(box.run(command, {"PYTHONPATH": str(REPOSITORY)}).stdout)
    assert tally["equal"] >= 5


@on_every_toolchain
def test_static_behind_a_table_of_structs_keeps_one_copy(box):
    source = """
        namespace app { struct Desc { int *slot; }; }
        static __device__ int total;
        __device__ app::Desc table[] = {{&total}, {nullptr}};
        KERNEL(store) { total = *out; }
        KERNEL(load) { *out = *table[*out].slot; }
        int main() { LAUNCH(store); }"""
    box.compile(CALLS, app=source, alone="KERNEL(alone) { *out = 7; }")
    report, split, whole = split_and_whole(box, "app.o alone.o")
    assert reuse(report, "partitions")[1] > 1
    assert split == whole
    assert box.launch("split").kernels == ["store"]


def test_an_edit_generates_only_what_it_touches(box, prebuilt):
    prebuilt(build_users)
    cache = {"HIPCC_PY_CACHE": str(box / "cache")}
    box.compile(CALLS, shared=CONSTRUCTS["small-function"][0])

    def relink():
        report = link_split(box, "one.o two.o shared.o alone.o -o prog --hipcc-time=trace.json", cache)
        link_split(box, "one.o two.o shared.o alone.o -o uncached", {"HIPCC_PY_CACHE": "off", "HIPCC_PY_JOBS": "1"})
        assert (box / "prog").read_bytes() == (box / "uncached").read_bytes()
        return reuse(report, "device links"), reuse(report, "partitions")

    assert relink() == ((0, 1), (0, 3))
    events = json.loads((box / "trace.json").read_text())["traceEvents"]
    assert [event["name"] for event in events].count("generate a partition") == 3
    box.compile(CALLS, alone="KERNEL(alone) { *out = 7; } int host_only() { return 1; }")
    assert relink() == ((1, 1), (0, 0))
    box.compile(CALLS, alone="KERNEL(alone) { *out = 8; }")
    assert relink() == ((0, 1), (2, 3))
    box.compile(CALLS, shared="__device__ int f(int *p) { return *p * 5; }")
    assert relink() == ((0, 1), (1, 3))

    for path in (box / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(path.read_bytes()[:-1] + b"!")
    assert relink() == ((0, 1), (0, 3))


REAL = {
    "one": """
        __device__ int *grab();
        __attribute__((managed)) int managed = 6;
        extern __constant__ int table[4];
        extern "C" __global__ void one(int *out) { printf("one %d", *out + managed); *out = *grab() + table[*out]; }
        int main() { one<<<1, 1>>>(nullptr); return hipDeviceSynchronize() || managed != 6; }""",
    "two": """
        __constant__ int table[4] = {1, 2, 3, 4};
        __device__ int *grab() { return (int *)malloc(4); }
        extern "C" __global__ void two(int *out) { printf("two"); assert(*out); *out = *grab(); }""",
    "three": """
        extern __constant__ int table[4];
        extern __shared__ float dynamic[];
        extern "C" __global__ void three(float *p) { dynamic[threadIdx.x] = sinf(*p); *p = dynamic[table[1]]; }""",
}


@pytest.mark.parametrize(
    ("toolchain", "flags"), [(CLANG_15, ""), (CLANG_19, "-g -mprintf-kind=buffered")], ids=["15", "19-debug"]
)
def test_program_with_hips_library_functions_equals_the_whole_program(box, flags):
    for name, source in REAL.items():
        box.write(f"{name}.hip", f"#include <hip/hip_runtime.h>\n{source}")
    box.hipcc(f"{RDC} {flags} -c one.hip two.hip three.hip")
    report, split, whole = split_and_whole(box, "one.o two.o three.o")
    assert reuse(report, "partitions")[1] > 1
    assert split == whole
    assert box.launch("split").kernels == ["one"]


@on_every_toolchain
def test_host_edit_of_a_unit_with_template_kernels_generates_nothing(box):
    """Clang lists such kernels in an order that changes from run to run."""
    launches = "".join(f"k<{n}><<<1, 1>>>(nullptr);" for n in range(12))
    source = f"template <int N> __global__ void k(int *p) {{ *p = N; }} int main() {{ {launches} return STATUS; }}"
    cache = {"HIPCC_PY_CACHE": str(box / "cache")}
    objects = []
    for status in (0, 0, 1):
        box.compile(RDC, main=source.replace("STATUS", str(status)))
        objects.append((box / "main.o").read_bytes())
        report = box.hipcc("main.o -o prog --hipcc-time", cache).stderr
    assert objects[0] == objects[1] != objects[2]
    assert reuse(report, "device links") == (1, 1)
    assert len(box.kernels("prog")["gfx90a"]) == 12


@on_toolchains(CLANG_19, ROCM_7)
@pytest.mark.parametrize("flag", ["-fgpu-flush-denormals-to-zero", "-Os", "-ffast-math"])
def test_units_with_other_attributes_give_the_code_of_the_whole_program(box, prebuilt, flag):
    prebuilt(build_users)
    box.compile(f"{CALLS} {flag}", shared="__device__ int f(int *p) { return *(float *)p * 3 + 1; }")
    _, split, whole = split_and_whole(box, "one.o two.o shared.o alone.o")
    assert split == whole
