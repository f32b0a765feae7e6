"""HIP code in Windows' DLLs, objects and static libraries. Nothing here runs on Windows."""

import struct

import lief
import pytest

from hipcc_py import bundler
from hipcc_py.bundler.check.host_names import read_host_names
from hipcc_py.bundler.files.containers import binaries
from tests.support.other_hosts import WINDOWS, compile_device, compile_host, link_dll, tool
from tests.support.reports import SAMPLES, TWO_TARGETS, edit, patched, run
from tests.support.sandbox import GFX90A, TINY

LONG = "an_object_with_a_long_name.obj"
BOTH = {(target, name) for target in ("gfx90a", "gfx1030") for name in ("first", "second")}


def windows_files(box):
    box.write("first.hip", "__device__ int counter; KERNEL(first) { *out = counter; }")
    box.write("second.hip", "KERNEL(second) {}")
    box.write("more.hip", "KERNEL(second) {} KERNEL(lost) {} __device__ int gone;")
    compile_device(box, "first.hip", "first.hipfb", TWO_TARGETS)
    compile_device(box, "second.hip", "second.hipfb", f"{TWO_TARGETS} --offload-compress")
    compile_host(box, "first.hip", "first.hipfb", "first.obj", WINDOWS)
    compile_host(box, "second.hip", "second.hipfb", LONG, WINDOWS)
    link_dll(box, f"first.obj {LONG}", "k.dll")
    tool(box, f"lld-link /entry:__device_stub__first /subsystem:console first.obj {LONG} amdhip64.lib /out:k.exe")
    tool(box, f"llvm-lib first.obj {LONG} /out:k.lib")


@pytest.fixture(autouse=True)
def built(prebuilt):
    prebuilt(windows_files)


def kernels(path):
    return {(kernel.target, kernel.mangled) for kernel in bundler.list_kernels(path)}


@pytest.mark.parametrize(("name", "kind"), [("k.dll", "shared-library"), ("k.exe", "executable"), ("k.lib", "object")])
def test_device_code_is_read(box, name, kind):
    assert kernels(box / name) == BOTH
    assert {each.kind for each in bundler.summarize(box / name)} == {kind}
    assert bundler.check_path(box / name, ["gfx90a", "gfx1030"], "7.2").findings == ()
    assert not bundler.check_path(box / name, ["gfx942"]).ok
    assert bundler.compare(box / name, box / "k.dll") == []


def test_library_members_have_their_names_and_import_libraries_are_sound(box):
    assert sorted(each.file for each in bundler.summarize(box / "k.lib")) == [
        f"{box / 'k.lib'}({name})" for name in (LONG, "first.obj")
    ]
    assert bundler.check_path(box / "amdhip64.lib").ok


@pytest.mark.parametrize("flags", ["-O0", "-O2", "-Os -ffunction-sections"])
def test_registered_names_are_compared(box, flags):
    compile_host(box, "more.hip", "second.hipfb", "more.obj", f"{WINDOWS} {flags}")
    link_dll(box, "first.obj more.obj", "more.dll")
    for name, bundles in (("more.obj", ()), ("more.dll", (1,))):
        findings = bundler.check_path(box / name).findings
        assert {(each.kind, each.symbol, each.bundles) for each in findings} == {
            ("lost", "lost", bundles),
            ("lost", "gone", bundles),
        }


@pytest.mark.parametrize("driver", ["--no-offload-new-driver", "--offload-new-driver"])
def test_unlinked_code_is_read(box, driver):
    tool(box, f"clang {TINY} -nogpulib {WINDOWS} {TWO_TARGETS} -fgpu-rdc {driver} -c second.hip -o rdc.obj")
    assert kernels(box / "rdc.obj") == {("gfx90a", "second"), ("gfx1030", "second")}
    assert "only a finished bundle" in box.hipcc_error("repair rdc.obj --keep gfx90a -o small.obj")


def test_code_embedded_as_data_is_read(box):
    compile_device(box, "second.hip", "k.co", f"{GFX90A} --no-gpu-bundle-output")
    box.write("data.s", '.section .rdata,"dr"\n.incbin "k.co"')
    tool(box, f"clang {WINDOWS} -c data.s -o data.obj")
    link_dll(box, "data.obj", "data.dll")
    assert kernels(box / "data.obj") == kernels(box / "data.dll") == {("gfx90a", "second")}


@pytest.mark.parametrize("name", ["k.dll", "k.lib"])
def test_repair_changes_only_the_bundles(box, name):
    run(box, f"repair {name} --keep gfx90a -o small")
    assert kernels(box / "small") == {each for each in BOTH if each[0] == "gfx90a"}
    assert (box / "small").stat().st_size == (box / name).stat().st_size
    if name == "k.lib":
        link_dll(box, "/wholearchive:small", "small.dll")
        assert bundler.check_path(box / "small.dll").targets == ("gfx90a",)
    else:
        old, new = (lief.PE.parse(str(box / each)) for each in (name, "small"))
        pairs = zip(old.sections, new.sections, strict=True)
        assert [one.name for one, other in pairs if one.content != other.content] == [".hip_fat"]


def test_repair_refuses_what_is_unsafe(box):
    assert "would grow" in box.hipcc_error("repair k.dll --decompress -o out.dll")
    assert "no linked ELF" in box.hipcc_error("repair k.dll --kpack archives -o out.dll")
    assert "Windows file" in box.hipcc_error("repair k.dll --relink first.obj -o out.dll")
    certificates = lief.PE.parse(str(box / "k.dll")).dos_header.addressof_new_exeheader + 168
    edit(box / "k.dll", lambda data: patched(data, certificates, struct.pack("<II", len(data), 8)) + bytes(8))
    assert "signed" in box.hipcc_error("repair k.dll --keep gfx90a -o out.dll")


def test_runtime_that_is_loaded_late_and_a_big_object_are_read(box):
    box.write("helper.c", "void __delayLoadHelper2(void) {}")
    tool(box, f"clang {WINDOWS} -c helper.c -o helper.obj")
    compile_host(box, "more.hip", "second.hipfb", "more.s", f"{WINDOWS} -S")
    edit(box / "more.s", lambda text: text + b"".join(b'.section .d%d,"dr"\n' % number for number in range(66_000)))
    tool(box, f"clang {WINDOWS} -c more.s -o big.obj")
    link_dll(box, "big.obj helper.obj /delayload:amdhip64_7.dll", "late.dll")
    for name in ("big.obj", "late.dll"):
        assert {each.symbol for each in bundler.check_path(box / name).findings} == {"lost", "gone"}
    assert "needs amdhip64_7.dll" in run(box, "check late.dll --rocm 6.4", 1).stdout


def test_object_whose_sections_all_share_their_bytes_is_refused(box):
    count, size = 60_000, 2_000_000
    section = struct.pack("<8s8xII16x", b".hip", size, 20)
    (box / "bomb.obj").write_bytes(struct.pack("<HH16x", 0x8664, count) + section * count)
    assert "overlap" in bundler.check_path(box / "bomb.obj").findings[0].cause


def test_real_wheel():
    files = [each for each in binaries(str(SAMPLES / "bitsandbytes-windows.whl")) if each.wrappers]
    assert len(files) == 3
    for file in files:
        names = read_host_names(file)
        first = (next(place.device_entries()) for place in file.places())
        kernel_count = sum(bytes(entry.payload).count(b"\xa7.symbol") for entry in first)
        assert (sum(map(len, names.by_wrapper.values())), names.unread_wrappers) == (kernel_count, set())
