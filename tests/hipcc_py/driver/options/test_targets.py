"""Where the targets of a compilation come from."""

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, HIPCC_PY, TINY

COMPILE = f"{TINY} -c k.hip"


@pytest.fixture(autouse=True)
def source(box):
    box.write("k.hip", "KERNEL(k) {} int main() {}")


@pytest.mark.parametrize(
    "flags",
    [
        "--offload-arch=gfx906 --offload-arch=gfx90a:xnack-",
        "--offload-arch=gfx906,gfx90a:xnack-",
        "--amdgpu-target=gfx906 --amdgpu-target=gfx90a:xnack-",
    ],
)
def test_targets_come_from_flags(box, flags):
    box.hipcc(f"{COMPILE} {flags}")
    assert box.kernels("k.o") == {"gfx906": ["k"], "gfx90a:xnack-": ["k"]}


def test_targets_come_from_the_variable(box):
    assert box.hipcc(COMPILE, {"HCC_AMDGPU_TARGET": "gfx906,gfx908"}).stderr == ""
    assert sorted(box.kernels("k.o")) == ["gfx906", "gfx908"]


def test_flags_outrank_the_variable(box):
    box.hipcc(f"{COMPILE} {GFX90A}", {"HCC_AMDGPU_TARGET": "gfx906"})
    assert list(box.kernels("k.o")) == ["gfx90a"]


def test_target_comes_from_the_machines_gpu(box):
    assert box.run_with_gpu(f"'{HIPCC_PY}' {COMPILE}", "gfx1030").stderr == ""
    assert list(box.kernels("k.o")) == ["gfx1030"]


def test_c_needs_no_target(box):
    box.write("probe.c", "int main(void) { return 0; }")
    assert box.hipcc("probe.c -o prog").stderr == ""


@pytest.mark.parametrize(("typed", "meant"), [("gfx90A", "gfx90a"), ("gxf1030", "gfx1030"), ("gfx90a:xnak-", "xnack")])
def test_mistyped_target_gets_a_suggestion(box, typed, meant):
    assert_mentions(box.hipcc_error(f"{COMPILE} --offload-arch={typed}"), typed, meant, "mean")
