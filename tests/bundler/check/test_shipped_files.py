"""`check` on what people ship: packages, embedded code, foreign files, and a CI's options."""

import io
import struct
import tarfile
import zipfile

import pytest
import zstandard

from hipcc_py.bundler.gpu.families import expand_family
from tests.support.reports import edit, patched, run, run_json, two_units
from tests.support.toolchains import ROCM_7, on_toolchains


def kinds(box, arguments, status):
    return {each["kind"] for each in run_json(box, f"check {arguments}", status)["paths"][0]["findings"]}


def tar_of(path, mode=""):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{mode}") as package:
        package.add(path, "./usr/bin/prog")
    return file.getvalue()


@pytest.mark.parametrize("name", ["p.tar", "p.tar.gz", "p.deb", "p.conda"])
def test_package_is_opened(box, prebuilt, name):
    prebuilt(two_units)
    if name == "p.deb":
        box.write("debian-binary", "2.0")
        (box / "data.tar.xz").write_bytes(tar_of(box / "prog", "xz"))
        box.run("ar rcS p.deb debian-binary data.tar.xz")
    elif name == "p.conda":
        with zipfile.ZipFile(box / name, "w") as package:
            package.writestr("pkg-p.tar.zst", zstandard.compress(tar_of(box / "prog")))
    else:
        (box / name).write_bytes(tar_of(box / "prog", name.removeprefix("p.tar").strip(".")))
    assert kinds(box, f"{name} --gpu gfx90a", 0) == set()
    assert kinds(box, f"{name} --gpu gfx942", 1) == {"no-code-for-gpu"}
    edit(box / name, lambda data: data[: len(data) // 2])
    assert kinds(box, name, 1) == {"damaged"}


def test_huge_member_is_refused_unread(box):
    member = tarfile.TarInfo("huge")
    member.size = 1 << 40
    (box / "p.tar").write_bytes(member.tobuf() + bytes(10240))
    assert "limit" in run(box, "check p.tar", 1).stdout


def test_code_embedded_as_data(box, prebuilt):
    prebuilt(two_units)
    box.write("data.s", '.section .rodata\n.byte 1\n.incbin "gfx90a.co"')
    box.run("cc -shared data.s -o libdata.so")
    assert kinds(box, "libdata.so --gpu gfx90a", 0) == set()
    assert kinds(box, "libdata.so --gpu gfx1030", 1) == {"no-code-for-gpu"}
    assert "embedded" in box.hipcc_error("repair libdata.so --keep gfx90a -o small.so")


@on_toolchains(ROCM_7)
def test_openmp_image(box):
    box.write("k.cl", "kernel void k() {}")
    clang = box.toolchain.clang_folder
    box.run(f"{clang}/clang -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib k.cl -o k.co")
    box.run(f"{clang}/llvm-offload-binary -o k.bin --image=file=k.co,triple=amdgcn-amd-amdhsa,arch=gfx90a,kind=openmp")
    box.write("data.s", '.section .llvm.offloading,"a"\n.balign 8\n.incbin "k.bin"')
    box.run("cc -shared data.s -o libomp.so")
    assert kinds(box, "libomp.so --gpu gfx90a", 0) == set()
    assert kinds(box, "libomp.so --gpu gfx942", 1) == {"no-code-for-gpu"}


def test_missing_kpack_archives_are_no_pass(box, prebuilt):
    prebuilt(two_units)
    run(box, "repair prog --in-place --kpack archives")
    box.run("rm -r archives")
    assert kinds(box, "prog --ignore too-new", 1) == {"not-checked"}


def test_loose_files_serve_within_their_folder(box, prebuilt):
    prebuilt(two_units)
    box.run("mkdir -p p/blas p/fft q/gfx90a q/gfx1030")
    for command in ("gfx90a.co gfx1030.co p/blas", "gfx90a.co p/fft", "gfx90a.co q/gfx90a", "gfx1030.co q/gfx1030"):
        box.run(f"cp {command}")
    assert "p/fft" in run(box, "check p --gpu gfx1030", 1).stdout
    run(box, "check q --gpu gfx1030 --gpu gfx90a")


def test_foreign_files_are_sound_and_serve_no_gpu(box):
    box.write("p/k.c", "int k;")
    box.run(f"{box.toolchain.clang_folder}/clang -target nvptx64 -emit-llvm -c p/k.c -o p/nvidia.bc")
    box.run(f"cp {box.toolchain.device_libraries}/oclc_isa_version_90a.bc p")
    (box / "p/shader.spv").write_bytes(struct.pack("<5I", 0x07230203, 0x10000, 0x8000B, 1, 0))
    assert kinds(box, "p", 0) == set()
    assert kinds(box, "p --gpu gfx90a", 1) == {"no-code-for-gpu"}


def test_note_with_an_integer_key(box, prebuilt):
    prebuilt(two_units)
    edit(box / "gfx90a.co", lambda data: data.replace(b"\xa9.language\xa8OpenCL C", b"\x07\xb1" + b"x" * 17))
    assert kinds(box, "gfx90a.co", 0) == set()


def test_library_that_the_loader_refuses(box, prebuilt):
    prebuilt(two_units)
    box.hipcc("-shared second.o -o libk.so")
    edit(box / "libk.so", lambda data: patched(data, 64 + 56 + 8, b"\x08"))  # the second segment's offset
    assert "loader refuses" in run(box, "check libk.so", 1).stdout


def test_exclude_ignore_baseline_and_matrix(box, prebuilt):
    prebuilt(two_units)
    box.run("install -D prog p-1.0/lib/libk.so.1.0")
    box.run("install -D prog p-1.1/lib/libk.so.1.1")
    (box / "known.json").write_text(run(box, "check p-1.0 --gpu gfx942 --json", 1).stdout)
    run(box, "check p-1.1 --gpu gfx942 --baseline known.json")
    run(box, "check p-1.1 --gpu gfx942 --gpu gfx1100 --baseline known.json", 1)
    run(box, "check p-1.1 --gpu gfx942 --ignore no-code-for-gpu")
    (box / "p-1.1/cut.co").write_bytes((box / "gfx90a.co").read_bytes()[:500])
    run(box, "check p-1.1 --gpu gfx942 --baseline known.json", 1)
    run(box, "check p-1.1 --exclude '*.co'")
    matrix = run_json(box, "check p-1.0 --gpu gfx90a,gfx942 --matrix", 1)["matrix"]
    assert list(matrix.values()) == [{"gfx90a": "yes", "gfx942": "no"}]


def test_families():
    assert expand_family("gfx110X") == ["gfx1100", "gfx1101", "gfx1102", "gfx1103"]
    assert expand_family("gfx110X-dgpu") == ["gfx1100", "gfx1101", "gfx1102"]
    assert expand_family("gfx94X-dcgpu") == ["gfx942"]
    assert expand_family("gfx90X-all") == expand_family("gfx90X-dcgpu") == ["gfx906", "gfx908", "gfx90a"]
    assert expand_family("gfx90X-dgpu") == ["gfx906"]
    assert expand_family("gfx101X") == ["gfx1010", "gfx1011", "gfx1012"]
    assert expand_family("gfx115X-igpu") == ["gfx1150", "gfx1151", "gfx1152", "gfx1153"]
    assert expand_family("gfx950-dcgpu:xnack-") == ["gfx950:xnack-"]
    assert expand_family("gfx11-generic") == ["gfx11-generic"]
