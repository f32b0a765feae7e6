"""A variable that is set but wrong is an error that names it, unless hipcc would go on."""

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, TINY
from tests.support.toolchains import CLANG_15, ROCM_7, on_toolchains

BUILD = f"{TINY} {GFX90A} main.hip -o prog"


@pytest.fixture(autouse=True)
def source(box):
    box.write("main.hip", "KERNEL(k) {} int main() {}")


@pytest.mark.parametrize(
    "variable", ["ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH"]
)
def test_folder_that_does_not_exist(box, variable):
    assert_mentions(box.hipcc_error(BUILD, {variable: str(box / "nowhere")}), variable, "nowhere")


@pytest.mark.parametrize("variable", ["HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH"])
def test_folder_that_lacks_what_it_should_hold(box, variable):
    (box / "empty").mkdir()
    assert_mentions(box.hipcc_error(BUILD, {variable: str(box / "empty")}), variable, "empty")


@pytest.mark.parametrize(
    ("variable", "value"),
    [("HIPCC_PY_JOBS", "many"), ("HIP_PLATFORM", "intel"), ("HIPCC_COMPILE_FLAGS_APPEND", "'unclosed")],
)
def test_value_that_makes_no_sense(box, variable, value):
    assert_mentions(box.hipcc_error(BUILD, {variable: value}), variable)


@on_toolchains(CLANG_15, ROCM_7)
def test_what_hipcc_passes_over_stops_nothing(box):
    names = ["HSA_PATH", "HIP_LIB_PATH", "HIP_ROCCLR_HOME", "HIP_COMPILER", "HIP_RUNTIME", "ROCM_TARGET_LST"]
    if box.toolchain is ROCM_7:
        names += ["DEVICE_LIB_PATH", "HIP_CLANG_HCC_COMPAT_MODE"]
    stale = dict.fromkeys(names, str(box / "nowhere"))
    assert not box.hipcc(f"{TINY} {GFX90A} -c main.hip", stale).stderr
    linked = box.hipcc("main.o -o prog", stale | {"HIP_DEVICE_LIB_PATH": str(box / "nowhere")})
    assert_mentions(linked.stderr, "warning", "HIP_LIB_PATH")
    assert box.kernels("prog") == {"gfx90a": ["k"]}


@on_toolchains(ROCM_7)
def test_unknown_platform_is_amd_to_a_current_hipcc(box):
    assert_mentions(box.hipcc(BUILD, {"HIP_PLATFORM": "intel"}).stderr, "warning", "HIP_PLATFORM")


def test_amd_platform_is_accepted(box):
    box.hipcc(BUILD, {"HIP_PLATFORM": "amd"})
    assert box.kernels("prog") == {"gfx90a": ["k"]}
