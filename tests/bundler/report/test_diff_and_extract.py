"""Comparing two builds, and writing out their pieces."""

import pytest

from hipcc_py import bundler
from tests.support import fat_binary
from tests.support.reports import ID, bundle_of, edit, patched, plain_clang, run, run_json, two_units
from tests.support.sandbox import GFX90A, RDC
from tests.support.toolchains import CLANG_15, CLANG_22, on_toolchains

UNIT = """
    __device__ int NAME_data[4] = {1, 2, 3, 4};
    static __device__ __attribute__((noinline)) int helper(int x) { return NAME_data[x] + "text of NAME"[x]; }
    static __global__ void local(int *out) { *out = helper(*out) + sizeof "NAME"; }
    KERNEL(NAME) { *out = helper(*out) * 3; }
    void NAME_go() { LAUNCH(local); }
"""


def changes(old, new):
    return [(each.change, each.subject, each.name) for each in bundler.compare(old, new)]


@pytest.mark.parametrize(
    ("toolchain", "targets"), [(CLANG_15, "gfx90a,gfx1030"), (CLANG_22, "gfx1100,gfx1201,gfx1250")]
)
def test_order_and_unit_hashes_do_not_count(box, targets):
    flags = f"-fgpu-rdc --offload-arch={targets} -O2 -fPIC -shared -fuse-cuid=random"
    for name in ("a", "bb"):
        box.write(f"{name}.hip", UNIT.replace("NAME", name))
    plain_clang(box, f"{flags} a.hip bb.hip -o old.so")
    plain_clang(box, f"{flags} bb.hip a.hip -o new.so")
    old, new = (fat_binary.instructions(box / name) for name in ("old.so", "new.so"))
    assert old.keys() != new.keys() and any(old[key] != new[key] for key in old.keys() & new.keys())
    assert "is the same" in run(box, "diff old.so new.so").stdout


@pytest.mark.parametrize("flags", [GFX90A, RDC])
def test_each_change_is_named(box, flags):
    box.compile(
        f"{flags} -O2",
        old="__device__ int v = 1, w, x; KERNEL(gone) {} KERNEL(same) { *out = v; } KERNEL(other) { *out = w; }",
        new="__device__ int v = 2, w, x; KERNEL(other) { *out = x; } KERNEL(same) { *out = v; } KERNEL(come) {}",
    )
    found = [(each["change"], each["name"]) for each in run_json(box, "diff old.o new.o", 1)["differences"]]
    assert found == [("added", "come"), ("removed", "gone"), ("changed", "other"), ("changed", "v")]


@pytest.mark.parametrize("flags", [GFX90A, RDC])
def test_strings_count_by_their_text(box, flags):
    first, second = (f'KERNEL({name}) {{ *(const char **)out = "{name}: TEXT"; }}' for name in "ab")
    box.compile(f"{flags} -O2", old=first + second, new=second.replace("TEXT", "text") + first)
    assert [each["name"] for each in run_json(box, "diff old.o new.o", 1)["differences"]] == ["b"]


def test_registers_and_targets(box):
    box.compile(f"{GFX90A} --offload-arch=gfx906", old='KERNEL(k) { asm volatile("" ::: "v9"); }')
    box.compile(GFX90A, new='KERNEL(k) { asm volatile("" ::: "v99"); }')
    shown = run(box, "diff old.o new.o", 1).stdout
    assert "gfx906: removed, only in old.o" in shown and "VGPRs 10 -> 100" in shown
    assert "gfx906" not in run(box, "diff old.o new.o --target gfx90a", 1).stdout
    assert "missing: cannot read it" in run(box, "diff old.o missing", 2).stderr


def test_packaging_does_not_count(box, prebuilt):
    prebuilt(two_units)
    box.run("ar qc both.a second.o first.o")
    assert changes(box / "prog", box / "both.a") == []
    assert (
        changes(box / "prog", box / "second.o")
        == [("removed", "kernel", "first"), ("removed", "variable", "counter")] * 2
    )


def test_extracted_files_equal_the_entries(box, prebuilt):
    prebuilt(two_units)
    listed = run(box, "extract prog -o out/new", env={"PATH": "/nowhere"}).stdout.split()
    assert listed == [f"out/new/prog.{number}.{target}.co" for number in (0, 1) for target in ("gfx1030", "gfx90a")]
    assert [(box / name).read_bytes() for name in listed] == [entry.image for entry in fat_binary.entries(box / "prog")]


@on_toolchains(CLANG_22)
def test_disassembly_finds_an_llvm_that_knows_the_processor(box):
    box.compile("--offload-arch=gfx1201 --offload-arch=gfx90a -nogpulib", a="KERNEL(k) {}")
    run(box, "extract -d a.o --target gfx1201 -o out", env={"HIP_CLANG_PATH": str(CLANG_15.clang_folder)})
    assert {path.name for path in (box / "out").iterdir()} == {"a.o.0.gfx1201.co", "a.o.0.gfx1201.s"}
    assert "s_endpgm" in (box / "out/a.o.0.gfx1201.s").read_text()


def test_bitcode_is_disassembled_without_a_toolchain(box):
    box.compile(RDC, a="KERNEL(k) {}")
    run(box, "extract -d a.o", env={"PATH": "/nowhere", "ROCM_PATH": "/nowhere"})
    assert "amdgpu_kernel void @k(" in (box / "a.o.0.gfx90a.ll").read_text()
    edit(box / "a.o.0.gfx90a.bc", lambda data: patched(data, len(data) * 2 // 3, b"\xff" * 400))
    assert "bitcode" in box.hipcc_error("extract -d a.o.0.gfx90a.bc -o out")


def test_names_from_the_file_stay_inside_the_folder(box):
    (box / "b").write_bytes(bundle_of({"hip-../../up\x1b[2J": b"1", "hip-/../up\n[2J": b"2", "hip-" + "x" * 999: b"3"}))
    before = box.files()
    listed = run(box, "extract b -o out").stdout.split()
    assert box.files() - before == {"out", *listed}
    assert sorted((box / name).read_bytes() for name in listed) == [b"1", b"2", b"3"]
    assert "\x1b" not in run(box, "inspect b").stdout + run(box, "check b", 1).stdout


def test_failure_writes_nothing(box, prebuilt):
    prebuilt(two_units)
    (box / "cut").write_bytes(bundle_of({f"{ID}gfx90a": bytes(100)})[:-1])
    assert "is cut off" in box.hipcc_error("extract prog cut -o a/b")
    assert "there is code for gfx90a, gfx1030" in box.hipcc_error("extract prog --target gfx906")
    assert "no device code" in box.hipcc_error("extract /bin/true")
    box.run("cp gfx1030.co prog.0.gfx90a.co")
    assert "is also an input" in box.hipcc_error("extract prog prog.0.gfx90a.co")
