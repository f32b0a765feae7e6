"""What we read from IR's text, against LLVM's own answer: the summary that it writes for ThinLTO."""

import re

import pytest

from hipcc_py.linker.codegen.outline import Trait, read_outline
from tests.support import compare_links, kokkos
from tests.support.toolchains import ROCM_7, on_every_toolchain, on_toolchains

DEVICE = "-fgpu-rdc --offload-arch=gfx942 --cuda-device-only --no-gpu-bundle-output -emit-llvm -w -c"
REAL_UNITS = {
    "rocprim": """
        #include <rocprim/device/device_scan.hpp>
        void scan(void *room, size_t &size, int *p) { (void)rocprim::inclusive_scan(room, size, p, p, size); }""",
    "kokkos": """
        #include <Kokkos_Core.hpp>
        double sum(Kokkos::View<double *> v) {
          double total;
          Kokkos::parallel_reduce("sum", v.size(), KOKKOS_LAMBDA(int i, double &part) { part += v(i); }, total);
          return total;
        }""",
}


def assert_outline_is_llvms(box, bitcode):
    """Returns how many references were compared."""
    tools = box.toolchain.clang_folder
    box.run([f"{tools}/opt", "-passes=name-anon-globals", "-module-summary", str(bitcode), "-o", "summed.bc"])
    text = box.run([f"{tools}/llvm-dis", "summed.bc", "-o", "-"], text=False).stdout
    rows = re.findall(r'(?m)^(\^\d+) = gv: \(name: "(.*?)"(, summaries: .*|\) ; guid = \d+)$', text.decode())
    names = {number: name.removeprefix("\x01") for number, name, _ in rows}
    definitions, compared = read_outline(text).definitions, 0
    summaries = {names[number]: rest for number, _, rest in rows if "summaries" in rest}
    summaries = {name: each for name, each in summaries.items() if "available_externally" not in each}
    assert definitions.keys() == {name for name in summaries if not name.startswith("llvm.")}
    for name, ours in definitions.items():
        summary = re.sub(r"module: \^\d+", "", summaries[name])
        callees = {names[each] for each in re.findall(r"callee: (\^\d+)", summary)}
        others = {names[each] for each in re.findall(r"(?<!callee: )\^\d+", summary)}
        assert set(ours.calls) == {each for each in callees if not each.startswith("llvm.")}, name
        # Debug records name variables too, which LLVM does not count.
        assert set(ours.addresses) >= others if b"!dbg" in text else set(ours.addresses) == others, name
        assert bool(ours.traits & Trait.CALLS_INDIRECTLY) >= ("hasUnknownCall: 1" in summary and b" asm " not in text)
        compared += len(callees) + len(others)
    return compared


@on_every_toolchain
def test_references_of_generated_units_are_llvms(box):
    clang = f"{box.toolchain.clang_folder}/clang++"
    units = (path for seed in range(4) for path in compare_links.compile_units(clang, seed, box.folder))
    assert sum(assert_outline_is_llvms(box, path) for path in units) > 50


@on_toolchains(ROCM_7)
@pytest.mark.parametrize("name", REAL_UNITS)
def test_references_of_real_units_are_llvms(box, name):
    box.write("unit.hip", REAL_UNITS[name])
    if name == "kokkos":
        kokkos.copy_for_hip(box / "kokkos")
    box.hipcc(f"{DEVICE} -std=c++20 -Ikokkos -Xclang -disable-llvm-passes unit.hip -o plain.bc")
    box.run(f"{box.toolchain.clang_folder}/opt -O2 plain.bc -o optimised.bc")
    assert assert_outline_is_llvms(box, "plain.bc") > 100
    assert assert_outline_is_llvms(box, "optimised.bc") > 0


def test_names_and_strings_hide_no_reference():
    outline = read_outline(
        rb"""
%"struct.app::Desc" = type { ptr }
@total = internal global i32 0
@"a\22c" = internal global i32 0
@text = private constant [7 x i8] c"@total;"
@table = global [2 x %"struct.app::Desc"] [%"struct.app::Desc" { ptr @total }, %"struct.app::Desc" { ptr @"a\22c" }]
define %"odd@type" @f(ptr %p) {
  call void asm "s_add_u32 s0, s0, total@rel32@lo", ""() ; @text
  ret void
}
"""
    )
    found = {name: each.addresses for name, each in outline.definitions.items() if each.addresses}
    assert (found, outline.untried) == ({"table": ("total", 'a"c'), "f": ("total",)}, "")
    assert not outline.definitions["f"].traits & Trait.CALLS_INDIRECTLY


@pytest.mark.parametrize(
    "text",
    [
        b"novelty @x = 1",
        b"@x = novel_linkage global i32 0",
        b'@x = global ptr @"unclosed',
        b"@x = global i32 0, !associated !0",
        b'@0 = global i32 0\n@"0" = global i32 1',
        b"define void @f() {\n  call void &g()\n}",
        b"define void @f() {\n  ret void",
    ],
)
def test_what_is_not_understood_stops_the_split(text):
    assert read_outline(text).untried
