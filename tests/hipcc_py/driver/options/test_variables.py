"""A variable that is set but wrong is an error that names it."""

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, TINY

BUILD = f"{TINY} {GFX90A} main.hip -o prog"


@pytest.fixture(autouse=True)
def source(box):
    box.write("main.hip", "KERNEL(k) {} int main() {}")


@pytest.mark.parametrize(
    "variable", ["ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "DEVICE_LIB_PATH", "HIP_LIB_PATH"]
)
def test_folder_that_does_not_exist(box, variable):
    assert_mentions(box.hipcc_error(BUILD, {variable: str(box / "nowhere")}), variable, "nowhere")


@pytest.mark.parametrize("variable", ["HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "HIP_LIB_PATH"])
def test_folder_that_lacks_what_it_should_hold(box, variable):
    (box / "empty").mkdir()
    assert_mentions(box.hipcc_error(BUILD, {variable: str(box / "empty")}), variable, "empty")


@pytest.mark.parametrize(
    ("variable", "value"),
    [("HIPCC_PY_JOBS", "many"), ("HIP_PLATFORM", "intel"), ("HIPCC_COMPILE_FLAGS_APPEND", "'unclosed")],
)
def test_value_that_makes_no_sense(box, variable, value):
    assert_mentions(box.hipcc_error(BUILD, {variable: value}), variable)


def test_nvidia_platform_is_refused(box):
    assert_mentions(box.hipcc_error(BUILD, {"HIP_PLATFORM": "nvidia"}), "HIP_PLATFORM", "nvidia", "AMD")


def test_amd_platform_is_accepted(box):
    box.hipcc(BUILD, {"HIP_PLATFORM": "amd"})
    assert box.kernels("prog") == {"gfx90a": ["k"]}
