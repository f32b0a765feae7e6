"""The check before the output is kept, and --hipcc-verify."""

import pytest

from tests.support import fat_binary
from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, RDC, TINY, Sandbox
from tests.support.toolchains import CLANG_15, CLANG_22, on_toolchains

TWO_TARGETS = f"{GFX90A} --offload-arch=gfx906"
PARTIAL = """
    KERNEL(everywhere) {}
    #ifndef __gfx906__
    __global__ void picky(float *) {}
    #endif
    int main() {}
"""
# What may be intended: the link's arguments, and the words that its warning must hold.
DOUBTS = {
    "kernel-left-out": (f"{TWO_TARGETS} partial.o", ["partial.o", "picky(float*)", "gfx906"]),
    "kernel-left-out-rdc": (f"-fgpu-rdc {TWO_TARGETS} partial_rdc.o", ["partial_rdc.o", "picky(float*)", "gfx906"]),
    "differing-targets": ("main.o other.o", ["main.o", "gfx90a", "other.o", "gfx906"]),
}
on_every_doubt = pytest.mark.parametrize(("arguments", "words"), DOUBTS.values(), ids=DOUBTS)


def build_objects(box: Sandbox) -> None:
    box.compile(f"{TWO_TARGETS} --hipcc-verify=off", partial=PARTIAL)
    box.compile(f"-fgpu-rdc {TWO_TARGETS}", partial_rdc=PARTIAL)
    box.compile(GFX90A, main="KERNEL(a) {} int main() {}")
    box.compile(RDC, sound_rdc="KERNEL(c) {} __device__ int variable;")
    box.compile("--offload-arch=gfx906", other="KERNEL(b) {}")
    box.hipcc(f"{TINY} {GFX90A} -nogpulib -mcode-object-version=6 -c main.hip -o too_new.o", CLANG_22.build_variables)


@pytest.fixture(autouse=True)
def objects(prebuilt):
    prebuilt(build_objects)


@on_every_doubt
def test_what_may_be_intended_is_a_warning(box, arguments, words):
    assert_mentions(box.hipcc(f"{arguments} -o prog").stderr, "warning", *words)
    assert sorted(box.kernels("prog")) == ["gfx906", "gfx90a"]


@on_every_doubt
def test_strict_makes_the_warning_an_error(box, arguments, words):
    assert_mentions(box.hipcc_error(f"--hipcc-verify=strict {arguments} -o prog"), "error", *words)


@pytest.mark.parametrize("doubt", DOUBTS)
def test_off_says_nothing(box, doubt):
    arguments, _ = DOUBTS[doubt]
    assert box.hipcc(f"--hipcc-verify=off {arguments} -o prog").stderr == ""


def test_strict_passes_a_sound_link(box):
    assert box.hipcc(f"--hipcc-verify=strict {RDC} main.o sound_rdc.o -o prog").stderr == ""
    assert box.kernels("prog") == {"gfx90a": ["a", "c"]}


def test_code_too_new_for_the_runtime_is_refused(box):
    assert_mentions(box.hipcc_error("too_new.o -o prog"), "too_new.o", "runtime", "--hipcc-ignore=too-new")
    assert box.hipcc("too_new.o -o prog --hipcc-ignore=too-new").stderr == ""


def test_code_object_that_comgr_rejects_is_an_error(box):
    (entry,) = fat_binary.entries(box / "main.o")
    without_e_flags = entry.image[:48] + bytes(4) + entry.image[52:]
    (box / "broken.o").write_bytes((box / "main.o").read_bytes().replace(entry.image, without_e_flags))
    with pytest.raises(AssertionError, match="COMGR rejects"):
        box.kernels("broken.o")
    assert_mentions(box.hipcc_error("broken.o -o prog"), "broken.o")


def test_unknown_mode_is_refused(box):
    assert_mentions(box.hipcc_error("--hipcc-verify=maybe main.o -o prog"), "--hipcc-verify", "strict", "off")


def test_padding_that_address_sanitizer_puts_around_wrappers_is_no_damage(box):
    box.compile(f"{GFX90A} -w -fsanitize=address", one="KERNEL(one) {} int main() {}", two="KERNEL(two) {}")
    box.hipcc("-fsanitize=address one.o two.o -o prog")
    assert box.hipcc("check prog").stdout == "prog: OK (2 bundles; gfx90a)\n"


def test_joined_object_with_both_kinds_of_code_is_sound(box):
    box.hipcc("-r main.o sound_rdc.o -o both.o")
    assert box.hipcc("--hipcc-verify=strict -Werror -Xoffload-linker --build-id both.o -o prog").stderr == ""
    assert box.kernels("prog") == {"gfx90a": ["a", "c"]}


@on_toolchains(CLANG_15, CLANG_22)
def test_variable_that_two_units_register_is_refused_where_the_runtime_aborts(box):
    shared = "inline __device__ int shared = 9;"
    one = shared + 'KERNEL(one) { shared++; } int main() { printf("%d", device_value(shared)); }'
    box.compile(f"{RDC} -std=c++17", one=one, two=shared + "int two() { return device_value(shared); }")
    if box.toolchain is CLANG_15:
        assert_mentions(box.hipcc_error("one.o two.o -o prog"), "aborts at start-up", "shared, in one.o and two.o")
    else:
        assert (box.hipcc("one.o two.o -o prog").stderr, box.launch("prog").stdout) == ("", "9")
