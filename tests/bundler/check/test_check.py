"""`check` finds each way in which a file fails to load, and nothing in a sound one."""

import json

import pytest

from hipcc_py import bundler
from hipcc_py.bundler.check.findings import KINDS
from tests.support import fat_binary
from tests.support.reports import ID, TWO_TARGETS, bundle_of, edit, patched, plain_clang, run, run_json, two_units
from tests.support.sandbox import GFX90A, RDC
from tests.support.toolchains import CLANG_19, CLANG_22, REPOSITORY, ROCM_6_3, ROCM_7, on_every_toolchain, on_toolchains


def found(path, *gpus, rocm=None):
    return sorted({(finding.severity, finding.kind) for finding in bundler.check_path(path, gpus, rocm).findings})


def errors(*kinds):
    return [("error", kind) for kind in kinds]


def rdc_units(box):
    box.write("main.hip", "void go(); KERNEL(own) {} int main() { LAUNCH(own); go(); }")
    box.write("kern.hip", "__device__ int shift; KERNEL(archived) { *out = shift; } void go() { LAUNCH(archived); }")
    plain_clang(box, f"{RDC} -O2 -c main.hip kern.hip")
    box.run("ar rcs libk.a kern.o")


def test_sound_program(box, prebuilt):
    prebuilt(two_units)
    result = run(box, "check prog --gpu gfx90a:sramecc+:xnack- --gpu gfx1030 --rocm 5.2", env={"PATH": "/nowhere"})
    assert result.stdout == "prog: OK on gfx90a:sramecc+:xnack-, gfx1030 with ROCm 5.2 (2 bundles; gfx90a, gfx1030)\n"


@on_toolchains(CLANG_19)
def test_link_for_another_target_leaves_an_empty_code_object(box, prebuilt):
    prebuilt(rdc_units)
    plain_clang(box, "-fgpu-rdc main.o kern.o -o prog")
    result = run(box, "check prog", 1)
    assert "gfx906: the code object names no processor" in result.stdout and "--relink" in result.stdout
    assert result.stderr == ""
    assert found(box / "prog") == errors("empty", "lost")
    assert "empty code object" in run(box, "inspect prog").stdout


@on_toolchains(CLANG_22)
def test_archive_that_clang_overlooks_is_found_out_in_a_stripped_program(box, prebuilt):
    prebuilt(rdc_units)
    plain_clang(box, f"{RDC} -s main.o -Wl,libk.a -o prog")
    findings = run_json(box, "check prog", 1)["paths"][0]["findings"]
    assert sorted((each["kind"], each["symbol"]) for each in findings) == [("lost", "archived"), ("lost", "shift")]


def test_wrapper_without_a_constructor_raises_no_doubt(box):
    box.compile(RDC, main="int main() {}", kern="KERNEL(k) {}", idle="__device__ int f() { return 1; }")
    for other in ("kern.o", "idle.o"):
        assert box.hipcc(f"{RDC} main.o {other} -o prog").stderr == ""
        assert found(box / "prog") == []


def test_library_that_was_never_device_linked(box, prebuilt):
    box.compile(f"{RDC} -fPIC", a="KERNEL(k) {}")
    box.run("g++ -shared a.o -o lib.so")
    assert found(box / "lib.so") == errors("unlinked")


@on_toolchains(CLANG_19, CLANG_22)
def test_new_driver_table_is_compared_too(box):
    box.write("a.hip", "__device__ int v; KERNEL(k) { *out = v; } int main() {}")
    plain_clang(box, f"{RDC} --offload-new-driver -c a.hip")
    plain_clang(box, f"{RDC} --offload-new-driver a.o -o good")
    box.hipcc("a.o -o ours")
    assert found(box / "ours") == []
    edit(box / "ours", lambda data: data.replace(b"\xa5.name\xa1k", b"\xa5.name\xa1x"))
    assert found(box / "ours") == errors("lost")
    box.run("g++ a.o -Wl,--unresolved-symbols=ignore-all -o bad")
    assert found(box / "good") == []
    assert [(each.kind, each.symbol) for each in bundler.check_path(box / "bad").findings] == [
        ("lost", "k"),
        ("lost", "v"),
    ]


@on_toolchains(CLANG_22)
def test_new_driver_table_that_is_empty_or_renamed_is_read(box):
    box.write("none.hip", "__device__ int f() { return 1; } int main() {}")
    box.write("a.hip", "KERNEL(k) {} int main() {}")
    plain_clang(box, f"{RDC} --offload-new-driver none.hip -o none")
    plain_clang(box, f"{RDC} --offload-new-driver -r -nostdlib -no-hip-rt a.hip -o joined.o")
    assert found(box / "none") == found(box / "joined.o") == []
    edit(box / "joined.o", lambda data: data.replace(b"\xa5.name\xa1k", b"\xa5.name\xa1x"))
    box.run("g++ joined.o -Wl,--unresolved-symbols=ignore-all -o prog")
    assert found(box / "joined.o") == found(box / "prog") == errors("lost")


@on_toolchains(ROCM_7)
def test_variables_in_the_translators_spirv_are_found(box):
    box.write("a.hip", "__device__ int v; __managed__ int m; __constant__ int c; KERNEL(k) { *out = v + m + c; }")
    plain_clang(box, "--offload-arch=amdgcnspirv -c a.hip")
    assert found(box / "a.o", "gfx1100") == []


def test_kernel_that_some_targets_lack_is_a_warning_unless_their_gpu_is_named(box):
    box.write("a.hip", "#ifndef __gfx1030__\nKERNEL(wide) {}\n#endif\nKERNEL(k) {} int main() {}")
    plain_clang(box, f"{TWO_TARGETS} a.hip -o prog")
    assert "warning: gfx1030: the host registers kernel wide" in run(box, "check prog").stdout
    assert found(box / "prog", "gfx90a:xnack-") == [("warning", "left-out")]
    assert found(box / "prog", "gfx90a:xnack-", "gfx1030") == errors("left-out")


def test_kernel_is_looked_for_in_its_own_bundle(box):
    box.write("a.hip", "static __global__ void same() {} int main() { same<<<1, 1>>>(); }")
    launch = "void go() { same<<<1, 1>>>(); }\n#endif"
    box.write("b.hip", "KERNEL(k) {}\n#ifndef __HIP_DEVICE_COMPILE__\nstatic __global__ void same() {}\n" + launch)
    plain_clang(box, f"{GFX90A} a.hip b.hip -o prog")
    assert [(each.kind, each.bundles) for each in bundler.check_path(box / "prog").findings] == [("lost", (1,))]


@on_every_toolchain
def test_variable_that_clang_itself_hides_is_no_error(box):
    box.write("a.hip", "template <class T> __constant__ T one = 1; template __constant__ int one<int>; int main() {}")
    plain_clang(box, f"{GFX90A} -std=c++17 a.hip -o prog")
    assert found(box / "prog") == [("warning", "hidden-variable")]


@pytest.mark.parametrize(
    ("entry", "change", "kind"),
    [
        (f"{ID}gfx908", bytes, "mislabelled"),
        (f"{ID}gfx90a:xnack+", bytes, "mislabelled"),
        ("hipv4-amdgcn-amd-amdhsa-gfx90a", bytes, "mislabelled"),
        (f"{ID}gfx90a", lambda code: patched(code, 48, b"\x30"), "mislabelled"),
        (f"{ID}gfx90a", lambda code: code.replace(b"amdhsa--gfx90a", b"amdhsa--gfx908"), "mislabelled"),
        (f"{ID}gfx90a", lambda code: code.replace(b"AMDGPU\0", b"AMDGPX\0"), "no-metadata"),
        (f"{ID}gfx90a", lambda code: code.replace(b"first.kd\0", b"first.xx\0"), "no-descriptor"),
        (f"{ID}gfx90a", lambda code: b"", "empty"),
        (f"{ID}gfx90a", lambda code: code[:-100], "damaged"),
        (f"{ID}gfx90a", lambda code: bytes(len(code)), "damaged"),
    ],
)
def test_broken_entry(box, prebuilt, entry, change, kind):
    prebuilt(two_units)
    (box / "b").write_bytes(bundle_of({entry: change((box / "gfx90a.co").read_bytes())}))
    assert found(box / "b") == errors(kind)


def test_stripped_code_object(box, prebuilt):
    prebuilt(two_units)
    box.run([str(box.toolchain.clang_folder / "llvm-strip"), "gfx90a.co"])
    assert found(box / "gfx90a.co") == errors("stripped")


def test_undefined_device_symbol(box):
    box.write("a.hip", 'extern __device__ __attribute__((visibility("default"))) int gone; KERNEL(k) { *out = gone; }')
    plain_clang(box, f"{GFX90A} --cuda-device-only -S -emit-llvm --no-gpu-bundle-output a.hip -o a.ll")
    clang = box.toolchain.clang_folder / "clang"
    box.run(f"{clang} -target amdgcn-amd-amdhsa -mcpu=gfx90a -nogpulib -c a.ll -o a.o")
    box.run(f"{clang.with_name('ld.lld')} -shared a.o -o a.co")
    assert "device symbol gone is undefined" in run(box, "check a.co", 1).stdout


@on_toolchains(CLANG_22)
def test_notes_that_comgr_drops(box):
    box.write("a.hip", "".join(f"KERNEL(k{n}) {{ *out = {n}; }}" for n in range(3)) + "int main() {}")
    plain_clang(box, f"{RDC} a.hip -o prog")
    assert fat_binary.entries(box / "prog")[0].metadata_note_count() > 1
    assert found(box / "prog") == []
    edit(box / "prog", lambda data: data.replace(b"amdhsa.version\x92\x01\x02", b"amdhsa.version\x92\x01\x01", 1))
    assert found(box / "prog") == errors("dropped-notes")
    assert [kernel.name for kernel in bundler.list_kernels(box / "prog")] == box.kernels("prog")["gfx90a"]


def test_damaged_bundle_does_not_hide_the_next(box, prebuilt):
    prebuilt(two_units)
    edit(box / "prog", lambda data: data.replace(fat_binary.PLAIN_MAGIC, b"x" * 24, 1))
    assert [(each.kind, each.bundles) for each in bundler.check_path(box / "prog").findings] == [("damaged", (0,))]
    result = run(box, "inspect --kernels prog", 2)
    assert "second" in result.stdout and "prog: the bundle at offset" in result.stderr


def test_wrapper_that_the_runtime_refuses(box, prebuilt):
    prebuilt(two_units)
    edit(box / "prog", lambda data: data.replace(b"FPIH\1", b"FPIH\2", 1))
    assert found(box / "prog") == [("error", "damaged"), ("error", "unread-names")]


def test_bundles_for_different_gpus(box, prebuilt):
    prebuilt(two_units)
    box.compile(GFX90A, third="KERNEL(third) {}")
    box.hipcc("first.o third.o -o prog")
    assert found(box / "prog") == [("warning", "differing-targets")]
    assert found(box / "prog", "gfx90a") == []
    assert [(each.kind, each.bundles) for each in bundler.check_path(box / "prog", ["gfx1030"]).findings] == [
        ("no-code-for-gpu", (1,))
    ]


def picky(box):
    box.write("a.hip", "KERNEL(k) {} int main() { LAUNCH(k); }")
    targets = "--offload-arch=gfx90a:xnack- --offload-arch=gfx11-generic --offload-arch=gfx950"
    plain_clang(box, f"{targets} a.hip -o prog")


@on_toolchains(CLANG_22)
@pytest.mark.parametrize(
    ("gpu", "rocm", "expected"),
    [
        ("gfx90a:sramecc+:xnack-", "6.3", []),
        ("gfx90a:sramecc+:xnack-", "6.1", errors("too-new")),
        ("gfx90a:sramecc+:xnack+", None, errors("no-code-for-gpu")),
        ("gfx90a", None, [("warning", "mode-dependent")]),
        ("gfx908", None, errors("no-code-for-gpu")),
        ("gfx1151", "6.4", []),
        ("gfx1151", "6.3", errors("too-new")),
        ("gfx1200", None, errors("no-code-for-gpu")),
        ("gfx950", "6.3", errors("too-new")),
        (None, "6.3", errors("too-new")),
        (None, "6.4", []),
    ],
)
def test_gpus_and_releases(box, prebuilt, gpu, rocm, expected):
    prebuilt(picky)
    assert found(box / "prog", *filter(None, [gpu]), rocm=rocm) == expected


@on_toolchains(CLANG_22)
def test_compression_too_new_for_the_runtime_that_it_is_linked_to(box):
    box.write("a.hip", "KERNEL(k) {} int main() {}")
    plain_clang(box, f"{GFX90A} --offload-compress a.hip -o prog")
    assert found(box / "prog") == [("warning", "too-new")]
    assert found(box / "prog", rocm="6.3") == errors("too-new")
    assert found(box / "prog", rocm="7.1") == [("warning", "other-runtime")]


def test_loose_code_objects_in_a_folder_serve_as_a_set(box, prebuilt):
    prebuilt(two_units)
    assert found(box.folder, "gfx90a", "gfx1030") == []
    (box / "gfx1030.co").unlink()
    assert found(box.folder, "gfx1030") == errors("no-code-for-gpu")


def test_device_libraries_in_a_folder_raise_no_alarm(box, prebuilt):
    prebuilt(two_units)
    box.run(f"cp {ROCM_6_3}/lib/amdgcn/bitcode/ocml.bc {ROCM_6_3}/lib/libamdhip64.so .")
    assert found(box.folder, "gfx90a") == []


def test_file_without_device_code_serves_no_gpu(box):
    assert run(box, "check /bin/true").stdout == "/bin/true: no device code\n"
    assert "no device code at all" in run(box, "check /bin/true --gpu gfx90a", 1).stdout


def test_every_gpu_of_rocminfo_must_be_served(box, prebuilt):
    prebuilt(two_units)
    pasted = "Agent 2\n Name: gfx1030\nAgent 3\n Name: gfx902\n Name: amdgcn-amd-amdhsa--gfx902:xnack-\n"
    document = json.loads(run(box, "check prog --rocminfo - --json", 1, input=pasted).stdout)
    assert document["gpus"] == ["gfx1030", "gfx902:xnack-"]
    assert [each["cause"].partition(";")[0] for each in document["paths"][0]["findings"]] == [
        "no code for gfx902:xnack-"
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("missing", "missing: cannot read it"),
        ("first.hip", "first.hip: the file is no program"),
        ("prog --gpu mi250", "did you mean 'gfx90a'"),
        ("prog --gpu ''", "invalid target"),
        ("prog --rocm latest", "no ROCm release"),
        ("prog --rocminfo first.hip", "first.hip: it lists no GPU"),
        ("prog --rocminfo missing", "missing: No such file"),
    ],
)
def test_bad_call(box, prebuilt, arguments, words):
    prebuilt(two_units)
    result = run(box, f"check {arguments}", 2)
    assert words in result.stderr and result.stdout == ""


def test_every_kind_of_finding_is_documented():
    manual = "".join((REPOSITORY / "docs" / page).read_text() for page in ("fat-binaries.md", "linking.md"))
    assert [kind for kind in KINDS if f"| `{kind}` |" not in manual] == []
