"""What a kernel's author asks of `inspect` and `diff`."""

import re
from itertools import product

import pytest

from hipcc_py.bundler import list_kernels
from hipcc_py.bundler.gpu.processors import PROCESSORS
from tests.support.reports import plain_clang, run, run_json
from tests.support.sandbox import GFX90A, RDC
from tests.support.toolchains import ROCM_7, on_every_toolchain, on_toolchains


@on_toolchains(ROCM_7)
def test_occupancy_is_clangs_on_every_processor(box):
    shapes = product((64, 128, 768, 1024), (True, False), (1, 1000, 8000), (1, 40))
    box.write(
        "k.cl",
        "\n".join(
            f"__attribute__((amdgpu_flat_work_group_size({size if fixed else 1}, {size})))"
            f" kernel void k{number}(global int *p) {{"
            f' volatile local int t[{words}]; t[*p] = 1; __asm volatile("" ::: "v{register}"); }}'
            for number, (size, fixed, words, register) in enumerate(shapes)
        ),
    )
    clang, compared = f"{box.toolchain.clang_folder}/clang -target amdgcn-amd-amdhsa -nogpulib -O2", 0
    known = box.run(f"{clang} --print-supported-cpus").stderr.split()
    for processor in (name for name in PROCESSORS if name in known):
        remarks = box.run(f"{clang} -mcpu={processor} -Rpass-analysis=kernel-resource-usage k.cl -o k.co").stderr
        expected = {k: int(n) for k, n in re.findall(r"(?s)Function Name: (\w+).*?waves/SIMD\]: (\d+)", remarks)}
        found = {each.mangled: each.occupancy for each in list_kernels(box / "k.co") if each.occupancy}
        assert found == {name: expected[name] for name in found}, processor
        compared += bool(found)
    assert compared > 40


def test_one_kernel_with_its_own_line_and_instructions(box):
    box.write("inlined.h", "\n" * 50 + "inline __device__ int twice(int *p) { return 2 * *p; }")
    source = """#include "inlined.h"
    KERNEL(mirror) { __attribute__((shared)) volatile int tile[16000]; tile[twice(out)] = 1; }
    KERNEL(neighbour) { *out = 1; }"""
    box.compile(f"{GFX90A} -g", k=source)
    (details,) = run_json(box, "inspect k.o --kernel mirror")["files"][0]["kernel_details"]
    assert (details["kernel"]["source_file"][-5:], details["kernel"]["source_line"]) == ("k.hip", 2)
    assert (details["limited_by"], details["arguments"][0]["size"]) == (["LDS"], 8)
    shown = run(box, "inspect k.o --kernel mirror --disassemble").stdout
    assert "s_endpgm" in shown and "k.hip:2\n" in shown.partition("Offset")[2] and "neighbour" not in shown
    assert "no kernel is called" in box.hipcc_error("inspect k.o --kernel absent")


def test_diff_sees_a_constant_without_a_symbol(box):
    source = "KERNEL(k) { const int table[] = {3, 1, 4, 1, 5, 9, 2, 6, LAST}; *out = table[*out]; }"
    box.compile(GFX90A, old=source.replace("LAST", "5"), new=source.replace("LAST", "7"))
    assert run_json(box, "diff old.o new.o", 1)["differences"]
    run(box, "diff old.o new.o --worse")


def test_worse(box):
    scratch = "KERNEL(k) { volatile int own[64]; own[*out] = 1; *out = own[out[1]]; }"
    box.compile(GFX90A, old="KERNEL(k) {} KERNEL(l) {}", gone="KERNEL(k) {}", scratch=scratch + "KERNEL(l) {}")
    for new in ("gone.o", "scratch.o"):
        run(box, f"diff old.o {new} --worse", 1)
        run(box, f"diff {new} old.o --worse")


@on_toolchains(ROCM_7)
def test_diff_ignores_lto_partitions(box):
    helper = "static __device__ int n; static __device__ __attribute__((noinline)) int f(int *p) { return n += *p; }"
    box.compile(RDC, k=helper + "KERNEL(a) { *out = f(out); } KERNEL(b) { out[1] = f(out); } int main() {}")
    for count in (1, 4):
        box.run(f"{box.toolchain.clang_folder}/clang++ {RDC} --hip-link k.o -flto-partitions={count} -o p{count}")
    run(box, "diff p1 p4")


@on_every_toolchain
@pytest.mark.parametrize("flags", ["-gline-tables-only", "-gline-tables-only -gdwarf-4"])
def test_line_is_the_kernels_own_if_it_starts_with_inlined_code(box, flags):
    box.write("where.h", "inline __device__ int where(int *p) { return p[__builtin_amdgcn_workitem_id_x()] * p[99]; }")
    kernel = "template <int N> __global__ void scale(int *p) {\n  p[where(p)] *= N;\n  p[where(p + 7)] = N;\n}"
    box.write("scale.h", f'#include "where.h"\n\n{kernel}')
    box.write("k.hip", '#include "scale.h"\nvoid go() { LAUNCH(scale<2>); LAUNCH(scale<3>); }')
    plain_clang(box, f"--offload-arch=gfx1030 --cuda-device-only -O2 {flags} -c k.hip -o k.o")
    places = [(each.source_file, each.source_line) for each in list_kernels(box / "k.o", sources=True)]
    assert places in ([(str(box / "scale.h"), line)] * 2 for line in (3, 4))
