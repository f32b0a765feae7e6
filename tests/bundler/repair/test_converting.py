"""Compression, and conversion for an older ROCm."""

import hashlib
import shutil

import pytest
import zstandard

from hipcc_py.bundler.repair import apply_repair, plan_repair
from tests.support import fat_binary
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, TINY, Sandbox
from tests.support.toolchains import CLANG_19, CLANG_22, REPOSITORY, on_toolchains

SAMPLES = REPOSITORY / ".toolchains" / "samples"
MAIN = "KERNEL(k) {} int main() { LAUNCH(k); return hipDeviceSynchronize(); }"


def built_by_clang(box: Sandbox, flags: str) -> None:
    box.write("main.hip", MAIN)
    box.run(f"{box.toolchain.clang_folder}/clang++ {TINY} -nogpulib --cuda-path=/nowhere -O1 {flags} -c main.hip")
    box.hipcc("main.o --hipcc-verify=off -o prog")


@on_toolchains(CLANG_22)
def test_what_clang_22_compressed_loads_on_rocm_6_3(box):
    built_by_clang(box, f"{GFX90A} --offload-compress")
    assert fat_binary.bundles(box / "prog").startswith(b"CCOB\3\0")
    box.hipcc("repair prog -o fixed --rocm 6.3")
    stored = fat_binary.bundles(box / "fixed")
    assert stored.startswith(b"CCOB\2\0")
    assert stored[16:24] == hashlib.md5(zstandard.decompress(stored[24:])).digest()[:8]
    assert box.launch("fixed").kernels == ["k"]


@on_toolchains(CLANG_22)
def test_version_6_becomes_5_but_never_4(box):
    built_by_clang(box, f"{GFX90A} --offload-compress")
    box.hipcc("repair prog -o fixed --rocm 6.1")
    assert fat_binary.bundles(box / "fixed").startswith(fat_binary.PLAIN_MAGIC)
    assert [entry.image[8] + 2 for entry in fat_binary.entries(box / "fixed")] == [5]
    assert box.launch("fixed").kernels == ["k"]
    assert_mentions(box.hipcc_error("repair prog -o old --rocm 5.2"), "unsafe", "-mcode-object-version=4")


@on_toolchains(CLANG_22)
def test_generic_code_is_copied_for_its_processors(box):
    built_by_clang(box, "--offload-arch=gfx10-3-generic --offload-arch=gfx1031 --offload-arch=gfx950")
    assert "drop gfx950, which ROCm 6.3 does not know" in box.hipcc("repair prog -o all --rocm 6.3").stdout
    assert box.kernels("all") == {f"gfx103{last}": ["k"] for last in range(7)}
    box.hipcc("repair prog -o one --rocm 6.3 --keep gfx1030")
    assert box.kernels("one") == {"gfx1030": ["k"]}
    assert box.launch("one", "gfx1030").kernels == ["k"]
    assert "does not know it" in box.hipcc_error("repair prog -o none --rocm 6.3 --keep gfx950")


def test_compression_that_the_runtime_cannot_read_is_refused(box):
    box.compile(GFX90A, main=MAIN)
    box.hipcc("main.o -o prog")
    assert_mentions(box.hipcc_error("repair prog -o small --compress"), "cannot read compressed", "--rocm 6.2")
    assert "ROCm 6.1 cannot read" in box.hipcc_error("repair prog -o small --compress --rocm 6.1")
    box.hipcc("repair prog -o small --compress --rocm 6.2.4")
    assert fat_binary.bundles(box / "small").startswith(b"CCOB\2\0")


@on_toolchains(CLANG_19)
def test_the_runtime_that_would_be_loaded_decides(box):
    box.compile(GFX90A, main=MAIN)
    box.hipcc("main.o -o prog")
    assert box.hipcc("repair prog -o small --compress", box.toolchain.run_variables).stderr == ""
    assert box.launch("small").kernels == ["k"]
    box.run("cc -shared -x c /dev/null -o libamdhip64.so.6.1.60100")
    (box / "libamdhip64.so.6").symlink_to("libamdhip64.so.6.1.60100")
    assert "ROCm 6.1" in box.hipcc_error("repair prog -o out --compress", {"LD_LIBRARY_PATH": ".", "HIP_LIB_PATH": ""})


def test_rocrand_kept_to_one_target(box):
    box.hipcc(f"repair {SAMPLES}/librocrand.so -o librocrand.so.1 --keep gfx90a:xnack-")
    assert (box / "librocrand.so.1").stat().st_size < 0.63 * (
        SAMPLES / "librocrand.so"
    ).stat().st_size  # 16 MB on Debian 12
    box.run("strip librocrand.so.1")
    box.write(
        "main.c",
        """
        int hipMalloc(void **, long), hipDeviceSynchronize(void);
        int rocrand_create_generator(void **, int), rocrand_generate(void *, void *, long);
        int main(void) {
          void *generator, *out;
          return hipMalloc(&out, 4096) || rocrand_create_generator(&generator, 404) ||
                 rocrand_generate(generator, out, 1024) || hipDeviceSynchronize();
        }
        """,
    )
    box.run("cc main.c librocrand.so.1 -lamdhip64 -Wl,-rpath,$ORIGIN -o prog")
    assert any("generate_kernel" in kernel for kernel in box.launch("prog").kernels)


@on_toolchains(CLANG_19)
@pytest.mark.parametrize("release", ["64", "715"])
def test_bitsandbytes_for_rocm_6_3(box, release):
    shutil.copy(SAMPLES / "bitsandbytes" / f"libbitsandbytes_rocm{release}.so", box / "lib.so")
    before = [entry for entry in fat_binary.entries(box / "lib.so") if entry.target == "gfx90a"]
    box.hipcc("repair lib.so --in-place --rocm 6.3 --keep gfx90a")
    assert fat_binary.entries(box / "lib.so") == before
    assert fat_binary.bundles(box / "lib.so").startswith(b"CCOB\2\0")
    assert box.kernels("lib.so")["gfx90a"]


def test_each_stage_reports_progress():
    reports = []
    path = SAMPLES / "bitsandbytes" / "libbitsandbytes_rocm64.so"
    plan = plan_repair(path, keep=["gfx1030"], progress=lambda *report: reports.append(report))
    assert apply_repair(plan, None, lambda *report: reports.append(report)) < plan.size
    assert list(dict.fromkeys(stage for stage, _, _ in reports)) == ["Reading", "Writing", "Verifying"]
    assert all(0 <= done <= total for _, done, total in reports)
