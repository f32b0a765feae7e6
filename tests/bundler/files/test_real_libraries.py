"""Libraries that others built, from `scripts/fetch-samples`. librocsparse is left to `benchmarks/fat_binaries.py`."""

import pytest

from hipcc_py import bundler
from hipcc_py.bundler.files.locate import open_binary
from hipcc_py.bundler.host.constructors import registered_by_constructors
from tests.support import fat_binary
from tests.support.llvm_kernels import kernels_by_llvm
from tests.support.reports import SAMPLES, run, run_json

BITSANDBYTES = {"64": "6.4", "70": "7.0", "71": "7.1", "72": "7.2", "714": "7.14", "715": "7.15"}


def listed(path):
    found = {}
    for kernel in bundler.list_kernels(path):
        found.setdefault(kernel.target, []).append(kernel.mangled)
    assert {each.target: each.kernel_count for each in bundler.summarize(path)[0].targets} == {
        target: len(names) for target, names in found.items()
    }
    return {target: sorted(names) for target, names in found.items()}


def test_librocrand_equals_comgr_and_passes(box):
    path = SAMPLES / "librocrand.so"
    kernels = box.kernels(str(path))
    assert listed(path) == kernels
    assert bundler.check_path(path, ["gfx90a:sramecc+:xnack-"], "5.3").findings == ()
    binary = open_binary(str(path))
    registered = registered_by_constructors(binary.image, {wrapper.address for wrapper in binary.wrappers})
    assert {each.name for _, each in registered if each.kind == "kernel"} == set(kernels["gfx1030"])


@pytest.mark.parametrize("build", BITSANDBYTES)
def test_bitsandbytes_equals_llvm_and_passes_on_its_own_release(build):
    path = SAMPLES / "bitsandbytes" / f"libbitsandbytes_rocm{build}.so"
    assert listed(path) == kernels_by_llvm(fat_binary.entries(path))
    assert bundler.check_path(path, rocm=BITSANDBYTES[build]).findings == ()


def test_wheel(box):
    [verdict] = run_json(box, f"check {SAMPLES}/bitsandbytes.whl --gpu gfx1100")["paths"]
    assert (verdict["file_count"], verdict["findings"]) == (len(BITSANDBYTES), [])
    assert "compressed bundle format 3" in run(box, f"check {SAMPLES}/bitsandbytes --rocm 6.4", 1).stdout
