"""Device code is found in every kind of file."""

import hashlib
import struct
import zipfile
import zlib

import msgpack
import pytest
import zstandard
from elftools.elf.elffile import ELFFile

from hipcc_py import bundler
from hipcc_py.bundler.files.locate import open_binary
from hipcc_py.bundler.host.constructors import registered_by_constructors
from tests.support.reports import ID, TWO_TARGETS, bundle_of, edit, patched, plain_clang, run, two_units
from tests.support.sandbox import GFX90A, TINY
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_22, on_every_toolchain, on_toolchains

BOTH = {(target, name) for target in ("gfx90a", "gfx1030") for name in ("first", "second")}


def kernels(path):
    return {(kernel.target, kernel.mangled) for kernel in bundler.list_kernels(path)}


def registered(path):
    binary = open_binary(str(path))
    found = registered_by_constructors(binary.image, {wrapper.address for wrapper in binary.wrappers})
    return sorted(registration.name for _, registration in found)


@on_toolchains(CLANG_19)
@pytest.mark.parametrize(
    "flags",
    [
        "-no-pie",
        "-s",
        "-shared -s -fuse-ld=lld",
        "-fuse-ld=gold",
        "-fuse-ld=lld -Wl,--pack-dyn-relocs=relr",
        "-fuse-ld=lld -Wl,-z,rel",
        "-Wl,-z,now,-z,ibtplt",
    ],
)
def test_any_linker_and_relocation_form(box, prebuilt, flags):
    prebuilt(two_units)
    plain_clang(box, f"{flags} first.o second.o -o out")
    assert kernels(box / "out") == BOTH
    assert [len(place.wrappers) for place in open_binary(str(box / "out")).places()] == [1, 1]
    assert registered(box / "out") == ["counter", "first", "second"]
    assert bundler.check_path(box / "out").findings == ()


@on_toolchains(CLANG_15, CLANG_22)
@pytest.mark.parametrize("flags", ["-O0", "-Os -fno-plt -Xarch_host -mavx2", "-O2 -fgpu-rdc -fPIC -shared"])
def test_registered_names_are_read_from_any_constructor(box, flags):
    box.write("a.hip", "__managed__ int m; __constant__ int c; KERNEL(k) { *out = m + c; } KERNEL(l) {} int main() {}")
    plain_clang(box, f"{GFX90A} {flags} -s a.hip -o out")
    assert registered(box / "out") == ["c", "k", "l", "m"]


def test_program_without_section_headers(box, prebuilt):
    prebuilt(two_units)
    edit(box / "prog", lambda data: patched(patched(data, 40, bytes(8)), 60, bytes(4)))
    assert kernels(box / "prog") == BOTH


def test_separate_debug_file_has_no_device_code(box, prebuilt):
    prebuilt(two_units)
    box.run("objcopy --only-keep-debug prog prog.debug")
    assert bundler.check_path(box / "prog.debug")[1:] == (True, 0, 0, (), ())


@on_toolchains(CLANG_19, CLANG_22)
@pytest.mark.parametrize(
    ("flags", "form", "kind"),
    [
        ("-c --offload-compress", "binary", "code-object"),
        ("-c -fgpu-rdc", "sections", "bitcode"),
        ("-c -fgpu-rdc --offload-new-driver", "offload-binary", "bitcode"),
        ("-c -fgpu-rdc -flto", "binary", "bitcode"),
        ("-c -flto", "binary", "code-object"),
        ("-c -flto -fgpu-rdc --offload-new-driver", "offload-binary", "bitcode"),
    ],
)
def test_objects_of_both_drivers(box, flags, form, kind):
    box.write("a.hip", "KERNEL(k) {}")
    plain_clang(box, f"--offload-arch=gfx90a:xnack- {flags} a.hip -o a.o")
    [summary] = bundler.summarize(box / "a.o")
    assert [(bundle.form, entry.kind) for bundle in summary.bundles for entry in bundle.entries] == [(form, kind)]
    assert kernels(box / "a.o") == {("gfx90a:xnack-", "k")}
    assert bundler.check_path(box / "a.o").findings == ()


def test_bare_bitcode_names_its_target(box):
    box.write("a.hip", "KERNEL(k) {}")
    plain_clang(
        box, "--offload-arch=gfx90a:xnack+ --cuda-device-only -emit-llvm -c --no-gpu-bundle-output a.hip -o a.bc"
    )
    assert kernels(box / "a.bc") == {("gfx90a:xnack+", "k")}


@on_every_toolchain
def test_text_bundle(box):
    box.write("a.hip", "KERNEL(k) {}")
    box.hipcc(f"{TINY} {TWO_TARGETS} -E a.hip -o a.hipi")
    pieces = list(bundler.iter_device_code(box / "a.hipi"))
    assert sorted(code.target for code in pieces) == ["gfx1030", "gfx90a"]
    assert all(b"void k(int *out)" in bytes(code.data) and b"BUNDLE" not in bytes(code.data) for code in pieces)
    edit(box / "a.hipi", lambda data: data[: len(data) // 2])
    assert not bundler.check_path(box / "a.hipi").ok


@pytest.mark.parametrize(
    ("toolchain", "version"), [(CLANG_15, 2), (CLANG_15, 3), (CLANG_15, 4), (CLANG_19, 5), (CLANG_22, 6)]
)
def test_code_object_versions(box, version):
    box.write("a.hip", "KERNEL(k) { static __attribute__((shared)) volatile int s[8]; *out = s[*out]; } int main() {}")
    plain_clang(box, f"--offload-arch=gfx900 -O2 -mcode-object-version={version} a.hip -o prog")
    [summary], [kernel] = bundler.summarize(box / "prog"), bundler.list_kernels(box / "prog")
    assert summary.bundles[0].entries[0].code_object_version == version
    assert (kernel.name, kernel.target, kernel.lds, kernel.occupancy) == ("k", "gfx900", 32, 10)
    assert bundler.check_path(box / "prog").findings == ()
    if version == 2:  # the oldest have no processor in their header
        [code] = bundler.iter_device_code(box / "prog")
        (box / "old.co").write_bytes(patched(bytes(code.data), 48, bytes(4)))
        assert kernels(box / "old.co") == {("gfx900:xnack+", "k")}


def compressed(plain: bytes, version: int, method: str) -> bytes:
    stream = zlib.compress(plain) if method == "zlib" else zstandard.compress(plain)
    total = {1: b"", 2: struct.pack("<I", 24 + len(stream)), 3: struct.pack("<Q", 32 + len(stream))}[version]
    sizes = total + struct.pack("<Q" if version == 3 else "<I", len(plain))
    return b"CCOB" + struct.pack("<HH", version, method == "zstd") + sizes + hashlib.md5(plain).digest()[:8] + stream


def test_every_compression_in_one_section(box, prebuilt):
    prebuilt(two_units)
    plain = bundle_of({f"{ID}gfx90a": (box / "gfx90a.co").read_bytes()})
    forms = [(version, method) for version in (1, 2, 3) for method in ("zlib", "zstd")]
    (box / "section").write_bytes(b"".join(compressed(plain, *form).ljust(4096, b"\0") for form in forms) + plain)
    box.run("objcopy --update-section .hip_fatbin=section first.o")
    [summary] = bundler.summarize(box / "first.o")
    assert [(each.compression_version, each.compression) for each in summary.bundles] == [*forms, (None, None)]
    assert [each.entries[0].oldest_rocm for each in summary.bundles] == ["none"] * 2 + ["6.2"] * 2 + ["7.1"] * 2 + [
        "4.2"
    ]
    assert summary.targets[0].kernel_count == 7


def test_archives_in_wheels_in_folders(box, prebuilt):
    prebuilt(two_units)
    (box / "tree/deep").mkdir(parents=True)
    box.run("ar qc both.a first.o second.o first.o")
    box.run("ar qcT tree/thin.a second.o")
    with zipfile.ZipFile(box / "tree/deep/p.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
        wheel.write(box / "both.a", "p/both.a")
        wheel.writestr("p/__init__.py", "")
    box.run("cp prog gfx90a.co /bin/true first.hip tree")
    (box / "tree/alias").symlink_to("prog")
    (box / "tree/deep/loop").symlink_to("..")
    names = [summary.file.removeprefix(f"{box / 'tree'}/") for summary in bundler.summarize(box / "tree")]
    members = [f"deep/p.whl(p/both.a({name}))" for name in ("first.o", "second.o", "first.o~2")]
    assert names == ["gfx90a.co", "prog", "thin.a(../second.o)", *members]
    assert bundler.check_path(box / "tree")[1:3] == (True, 6)


def test_spirv_and_unknown_processors_are_named(box, prebuilt):
    prebuilt(two_units)
    future = patched((box / "gfx1030.co").read_bytes().replace(b"gfx1030", b"gfx1999"), 48, b"\xf0")
    spirv = b"\x03\x02\x23\x07" + bytes(16) + struct.pack("<HHII", 14, 3, 2, 2)  # only a memory model
    (box / "b").write_bytes(bundle_of({f"{ID}gfx1999": future, "hip-spirv64-amd-amdhsa--amdgcnspirv": spirv}))
    shown = run(box, "inspect b").stdout
    assert "SPIR-V" in shown and "unknown processor" in shown
    assert kernels(box / "b") == {("gfx1999", "first")}
    verdict = bundler.check_path(box / "b", gpus=["gfx90a:xnack-"])
    assert verdict.ok and [finding.kind for finding in verdict.findings] == ["unknown-processor"]
    assert not bundler.check_path(box / "b").ok
    assert not bundler.check_path(box / "b", gpus=["gfx90a:xnack-"], rocm="6.3").ok


def test_kpack_reference_is_named(box, prebuilt):
    prebuilt(two_units)
    box.hipcc("first.o -o packed")
    with open(box / "packed", "rb") as file:
        section = ELFFile(file).get_section_by_name(".hip_fatbin")
    reference = msgpack.packb({"kernel_name": "packed", "kpack_search_paths": [".kpack/@GFXARCH@.kpack"]})
    blanked = reference.ljust(section["sh_size"], b"\0")
    edit(box / "packed", lambda data: patched(data, section["sh_offset"], blanked).replace(b"FPIH\1", b"HIPK\1"))
    assert ".kpack/@GFXARCH@.kpack" in run(box, "inspect --kernels packed").stdout
    findings = bundler.check_path(box / "packed", gpus=["gfx90a"]).findings
    assert [(each.severity, each.kind) for each in findings] == [("error", "not-checked"), ("warning", "too-new")]
