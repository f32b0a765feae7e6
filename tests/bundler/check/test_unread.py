"""`check` reads what bears on its verdict, or says that it could not."""

import gzip
import json
import zipfile

import pytest

from hipcc_py import bundler
from hipcc_py.bundler.offload.spirv import read_spirv
from tests.support.other_hosts import compile_device, compile_host, compile_spirv, tool
from tests.support.reports import ID, bundle_of, edit, patched, run, two_units
from tests.support.sandbox import GFX90A

SOURCE = """
    __device__ int counter;
    KERNEL(k) { *out = counter; }
    #ifndef __HIP_DEVICE_COMPILE__
    KERNEL(lost) {}
    __device__ int gone;
    __managed__ int shared;
    #endif
"""
LOST = {("lost", "lost"), ("lost", "gone"), ("lost", "shared")}
SPIRV_ID = "hip-spirv64-amd-amdhsa--amdgcnspirv"
ARM = "--target=aarch64-linux-gnu"


def device_code(box):
    box.write("k.hip", SOURCE)
    compile_device(box, "k.hip", "k.hipfb")
    compile_device(box, "k.hip", "k.co", f"{GFX90A} --no-gpu-bundle-output")
    compile_device(box, "k.hip", "generic.hipfb", "--offload-arch=gfx9-generic --offload-arch=gfx11-generic")
    compile_device(box, "k.hip", "packed.hipfb", f"{GFX90A} --offload-compress")
    compile_spirv(box, "k.spv", "k", "other")
    compile_spirv(box, "lacking.spv", "other")


@pytest.fixture(autouse=True)
def built(prebuilt):
    prebuilt(device_code)


def found(path, *gpus, rocm=None):
    findings = bundler.check_path(path, gpus, rocm).findings
    return {(each.kind, each.symbol) for each in findings if each.severity == "error"}


def kinds(path, *gpus, rocm=None):
    return {kind for kind, _ in found(path, *gpus, rocm=rocm)}


@pytest.mark.parametrize(
    "flags",
    [
        "-O2 -flto",
        "-O0 -flto=thin -g",
        "-O2 -flto -fsanitize=address",
        "-O2 -fsanitize=address",
        "-Oz -fno-plt",
        "-O2 --coverage",
        "-O0 -mcmodel=large",
        f"-O0 {ARM}",
        f"-O2 {ARM} -mbranch-protection=standard -fno-plt",
    ],
)
def test_registered_names_are_read(box, flags):
    compile_host(box, "k.hip", "k.hipfb", "k.o", flags)
    tool(box, "ld.lld -shared -s k.o -o k.so")
    assert found(box / "k.o") == found(box / "k.so") == LOST


@pytest.mark.parametrize("flags", ["--pack-dyn-relocs=android", "-z rel --pack-dyn-relocs=android+relr"])
def test_packed_relocations_are_read(box, flags):
    compile_host(box, "k.hip", "k.hipfb", "k.o", "-O2")
    tool(box, f"ld.lld -shared {flags} k.o -o k.so")
    assert found(box / "k.so") == LOST
    if "relr" not in flags:
        assert "relocations are packed" in box.hipcc_error("repair k.so --compress -o small.so")


def test_host_that_is_not_understood_is_no_pass(box):
    compile_host(box, "k.hip", "k.hipfb", "k.o", "-O2 --target=powerpc64le-linux-gnu")
    tool(box, "ld.lld -shared k.o -o k.so")
    assert kinds(box / "k.o") == kinds(box / "k.so") == {"unread-names"}
    assert "cannot read from the host's code" in run(box, "repair k.so --compress -o small.so").stderr
    compile_host(box, "k.hip", "k.hipfb", "big.o", "-O2 --target=powerpc64-linux-gnu")
    assert kinds(box / "big.o") == {"not-checked"}


def test_constructor_that_is_understood_only_in_part_is_no_pass(box):
    compile_host(box, "k.hip", "k.hipfb", "k.s", "-O2 -S")
    call = b"callq\t__hipRegisterFunction@PLT\n"
    edit(box / "k.s", lambda text: text.replace(call, call + b"rdtsc\n", 1))
    tool(box, "clang -c k.s")
    tool(box, "ld.lld -shared k.o -o k.so")
    assert kinds(box / "k.so") == {"unread-names"}


def test_changed_bundle_is_no_pass_and_is_not_given_a_new_hash(box):
    edit(box / "packed.hipfb", lambda data: patched(data, 24, bytes([data[24] ^ 1])))
    assert kinds(box / "packed.hipfb") == {"changed"}
    assert "hash" in box.hipcc_error("repair packed.hipfb --decompress -o plain")


def test_code_object_of_a_later_version_is_no_pass(box):
    edit(box / "k.co", lambda data: patched(data, 8, b"\x05"))
    assert kinds(box / "k.co") == {"newer-format"}


def with_spirv(box, module):
    (box / "b").write_bytes(bundle_of({f"{ID}gfx90a": (box / "k.co").read_bytes(), SPIRV_ID: module}))
    return box / "b"


def test_names_in_spirv_are_compared(box):
    module = read_spirv(memoryview((box / "k.spv").read_bytes()))
    assert (sorted(module.kernels), module.variables) == (["k", "other"], ["counter"])
    box.write("host.hip", "__device__ int counter; KERNEL(k) {}")
    for name, expected in (("k.spv", set()), ("lacking.spv", {("left-out", "k")})):
        with_spirv(box, (box / name).read_bytes())
        compile_host(box, "host.hip", "b", "k.o", "-O2")
        assert found(box / "k.o", "gfx1100") == expected
        assert found(box / "k.o", "gfx90a") == set()


def test_no_cut_of_spirv_that_loses_a_kernel_is_read(box):
    whole = memoryview((box / "k.spv").read_bytes())
    first_kernel = bytes(whole).index(b"\x0f\0", 20)
    for size in (20, 22, *range(first_kernel + 4, len(whole), 4)):
        with pytest.raises(bundler.FormatError):
            read_spirv(whole[:size])


def test_stand_ins_serve_only_gpus_that_the_release_knows(box):
    portable = with_spirv(box, (box / "k.spv").read_bytes())
    assert kinds(portable, "gfx1100", rocm="6.4") == set()
    assert kinds(portable, "gfx1250", rocm="6.4") == {"too-new"}
    assert kinds(portable, "gfx1999") == {"unknown-processor"}
    assert kinds(box / "generic.hipfb", "gfx1154", rocm="7.2") == {"too-new"}
    row = bundler.gpu_matrix(box / "generic.hipfb", ["gfx1100", "gfx1154"], "7.2")[str(box / "generic.hipfb")]
    assert row == {"gfx1100": "yes", "gfx1154": "no"}


def test_generic_code_does_not_serve_gfx906_until_it_is_copied(box):
    assert kinds(box / "generic.hipfb", "gfx900") == set()
    assert "does not give it gfx9-generic code" in run(box, "check generic.hipfb --gpu gfx906", 1).stdout
    run(box, "repair generic.hipfb --rocm 6.3 -o old.hipfb")
    assert kinds(box / "old.hipfb", "gfx906") == set()


def test_release_is_held_to_the_runtime_that_is_needed(box):
    box.write("host.hip", "KERNEL(k) {}")
    compile_host(box, "host.hip", "k.hipfb", "k.o", "-O2")
    tool(box, "ld.lld -m elf_x86_64 -shared /dev/null -soname libamdhip64.so.7 -o runtime.so")
    tool(box, "ld.lld -shared k.o runtime.so -o k.so")
    assert kinds(box / "k.so", rocm="6.3") == {"other-runtime"}
    assert bundler.check_path(box / "k.so", rocm="10.0").findings == ()
    assert [bundler.gpu_matrix(box / "k.so", ["gfx90a"], rocm)[str(box / "k.so")] for rocm in ("6.3", "7.0")] == [
        {"gfx90a": "no"},
        {"gfx90a": "yes"},
    ]


def test_no_package_in_a_folder_is_passed_over(box):
    code = (box / "k.hipfb").read_bytes()
    (box / "dist").mkdir()
    (box / "dist/k.co.gz").write_bytes(gzip.compress(code))
    (box / "dist/ld.so.8.gz").write_bytes(gzip.compress(b"notes"))
    (box / "dist/k.rpm").write_bytes(b"\xed\xab\xee\xdb" + bytes(100))
    (box / "dist/k.whl").write_bytes(b"version https://git-lfs")
    for name, method in (("plain.zip", zipfile.ZIP_DEFLATED), ("odd.zip", zipfile.ZIP_LZMA)):
        with zipfile.ZipFile(box / "dist" / name, "w", method) as package:
            package.writestr("k.hipfb", code)
    findings = bundler.check_path(box / "dist", ["gfx942"]).findings
    assert {each.file.removeprefix(str(box / "dist")).lstrip("/"): each.kind for each in findings} == {
        "": "no-code-for-gpu",  # the set of loose files, which is k.co.gz
        "k.rpm": "not-checked",
        "k.whl": "damaged",
        "odd.zip": "not-checked",
        "plain.zip": "no-code-for-gpu",
    }
    assert "[not-checked]" in run(box, "check dist/k.rpm", 1).stdout


@pytest.mark.parametrize(
    ("old", "new", "is_hidden"),
    [
        (
            ("a.co", "undefined", "device symbol f<32>() is undefined"),
            ("a.co", "device symbol f<64>() is undefined"),
            0,
        ),
        (("a.co", "undefined", "device symbol f is undefined"), ("b.co", "device symbol f is undefined"), 0),
        (("k-1.0_gfx942.co", "empty", "the entry is empty"), ("k-1.0_gfx950.co", "the entry is empty"), 0),
        (("a.co", "dropped-notes", "drops 1 kernel(s)"), ("a.co", "drops 9 kernel(s)"), 0),
        (("k-1.0.so", "damaged", "the bundle at offset 4096: x"), ("k-1.1rc1.so", "the bundle at offset 8192: x"), 1),
    ],
)
def test_baseline_hides_only_the_same_fault(box, old, new, is_hidden):
    def verdict(file, kind, cause):
        return bundler.Verdict(file, False, 1, 1, (), (bundler.Finding(file, "error", kind, cause, "", (), (0,)),))

    known = verdict(*old)
    paths = [{"path": known.path, "findings": [each._asdict() for each in known.findings]}]
    (box / "known.json").write_text(json.dumps({"schema": "hipcc-py/check", "paths": paths}))
    assert bundler.without_known(verdict(new[0], old[1], new[1]), box / "known.json").ok == is_hidden


def test_kpack_is_found_in_a_package_and_only_the_gpus_own_is_read(box, prebuilt):
    prebuilt(two_units)
    (box / "tree/bin").mkdir(parents=True)
    run(box, "repair prog --kpack tree/.kpack -o tree/bin/prog")
    assert "too-new" in kinds(box / "tree/bin/prog", rocm="7.2")
    assert "does not read" in run(box, "repair tree --rocm 7.2 -o old", 1).stderr
    assert "does not read" in box.hipcc_error("repair prog --rocm 7.2 --kpack archives -o moved")
    edit(next((box / "tree/.kpack").glob("*gfx1030*")), lambda data: data[:100])
    box.run("python3 -m zipfile -c p.whl tree")
    box.run("tar czf p.tar.gz -C tree .")
    for name in ("tree/bin/prog", "tree", "p.whl", "p.tar.gz"):
        assert kinds(box / name, "gfx90a", rocm="7.13") == set()
        assert kinds(box / name, "gfx942") == {"no-code-for-gpu"}
        assert "damaged" in kinds(box / name, "gfx1030") & kinds(box / name)
