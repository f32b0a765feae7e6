"""Which targets a link is for, when the flags and the inputs do not say the same."""

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import RDC, Sandbox


def build_objects(box: Sandbox) -> None:
    box.compile(
        f"{RDC} --offload-arch=gfx906 --offload-arch=gfx908", main="KERNEL(a) {} void go(); int main() { go(); }"
    )
    box.compile(f"{RDC} --offload-arch=gfx906", two="KERNEL(b) {} void go() {}")
    box.compile("-fgpu-rdc --offload-arch=gfx90a:xnack-", off="KERNEL(b) {} void go() {}")
    box.compile("-fgpu-rdc --offload-arch=gfx1030", other="KERNEL(c) {}")


@pytest.fixture(autouse=True)
def objects(prebuilt):
    prebuilt(build_objects)


def test_without_flags_the_targets_are_those_that_all_units_have(box):
    box.hipcc("main.o two.o -o prog")
    assert box.kernels("prog") == {"gfx906": ["a", "b"], "gfx90a": ["a", "b"]}


def test_flags_may_ask_for_fewer_targets_than_the_units_have(box):
    assert box.hipcc(f"{RDC} main.o two.o -o prog").stderr == ""
    assert box.kernels("prog") == {"gfx90a": ["a", "b"]}


def test_rdc_is_seen_from_the_inputs_when_only_the_target_is_named(box):
    box.hipcc("--offload-arch=gfx906 main.o two.o -o prog")
    assert box.kernels("prog") == {"gfx906": ["a", "b"]}


def test_inputs_outrank_the_target_variable(box):
    box.hipcc("main.o two.o -o prog", {"HCC_AMDGPU_TARGET": "gfx1030"})
    assert sorted(box.kernels("prog")) == ["gfx906", "gfx90a"]


def test_unused_member_has_no_say_in_the_targets(box):
    box.run("ar rcs libk.a other.o two.o")
    box.hipcc("main.o libk.a -o prog")
    assert sorted(box.kernels("prog")) == ["gfx906", "gfx90a"]


def test_narrowing_a_target_that_was_asked_for_is_a_warning(box):
    assert_mentions(box.hipcc(f"{RDC} main.o off.o -o prog").stderr, "warning", "gfx90a:xnack-", "off.o")
    assert box.kernels("prog") == {"gfx90a:xnack-": ["a", "b"]}


def test_asking_for_the_narrow_target_is_quiet(box):
    assert box.hipcc("-fgpu-rdc --offload-arch=gfx90a:xnack- main.o off.o -o prog").stderr == ""


def test_asking_for_the_opposite_mode_is_an_error(box):
    message = box.hipcc_error("-fgpu-rdc --offload-arch=gfx90a:xnack+ main.o off.o -o prog")
    assert_mentions(message, "off.o", "xnack+", "xnack-")


def test_units_without_a_common_target_are_an_error(box):
    assert_mentions(box.hipcc_error("main.o two.o other.o -o prog"), "other.o", "gfx1030", "gfx90a")
