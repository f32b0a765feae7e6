"""Weak, template and static symbols, and every kind of device variable."""

import pytest

from tests.support import fat_binary
from tests.support.sandbox import RDC
from tests.support.toolchains import on_every_toolchain

pytestmark = on_every_toolchain


def test_template_kernel_of_two_units_is_linked_once(box):
    template = "template <class T> __global__ void fill(T *out) { *out = 1; }"
    box.compile(
        RDC,
        main=template + "void go(); int main() { LAUNCH(fill<int>); go(); return hipDeviceSynchronize(); }",
        other=template + "void go() { LAUNCH(fill<int>); LAUNCH(fill<float>); }",
    )
    box.run("ar rcs libk.a other.o")
    box.hipcc(f"{RDC} main.o libk.a -o prog")
    of_float, of_int = "_Z4fillIfEvPT_", "_Z4fillIiEvPT_"
    assert box.kernels("prog") == {"gfx90a": [of_float, of_int]}
    assert box.launch("prog").kernels == [of_int, of_int, of_float]


def test_static_kernels_of_the_same_name_both_launch(box):
    kernel = "static __global__ void local(int *) {}"
    box.compile(
        RDC,
        main=kernel + "void go(); int main() { LAUNCH(local); go(); return hipDeviceSynchronize(); }",
        other=kernel + "void go() { LAUNCH(local); }",
    )
    box.hipcc(f"{RDC} main.o other.o -o prog")
    assert len(set(box.launch("prog").kernels)) == 2


@pytest.mark.parametrize("inputs", ["strong.o", "libstrong.a"])
def test_strong_definition_beats_a_weak_one(box, inputs):
    # Without function calls, the default of older hipccs, the compiler has inlined the weak body before the link.
    box.compile(
        f"{RDC} --hipcc-func-supp",
        main="""
            __attribute__((weak)) __device__ int choice() { return 0x11111111; }
            KERNEL(k) { *out = choice(); }
            int main() {}
        """,
        strong="__device__ int choice() { return 0x22222222; }",
    )
    box.run("ar rcs libstrong.a strong.o")
    box.hipcc(f"{RDC} main.o {inputs} -o prog")
    code = b"".join(fat_binary.instructions(box / "prog").values())
    assert [value for value in (0x11111111, 0x22222222) if value.to_bytes(4, "little") in code] == [0x22222222]


@pytest.mark.parametrize("kind", ["__device__", "__constant__"])
def test_variable_in_an_archive_keeps_its_value(box, kind):
    box.compile(
        RDC,
        main=f"""
            extern {kind} int answer;
            KERNEL(k) {{ *out = answer; }}
            int main() {{ LAUNCH(k); printf("%d", device_value(answer)); return hipDeviceSynchronize(); }}
        """,
        variable=f"{kind} int answer = 42;",
    )
    box.run("ar rcs libk.a variable.o")
    box.hipcc(f"{RDC} main.o libk.a -o prog")
    assert box.launch("prog") == (["k"], "42")


def test_managed_variable_in_an_archive_keeps_its_value(box):
    box.compile(
        RDC,
        main='int go(); int main() { printf("%d", go()); return hipDeviceSynchronize(); }',
        variable="__managed__ int answer = 42; KERNEL(k) { *out = answer; } int go() { LAUNCH(k); return answer; }",
    )
    box.run("ar rcs libk.a variable.o")
    box.hipcc(f"{RDC} main.o libk.a -o prog")
    assert box.launch("prog") == (["k"], "42")


def test_variable_that_no_kernel_uses_is_kept_for_the_host(box):
    box.compile(RDC, main='__device__ int answer = 42; int main() { printf("%d", device_value(answer)); }')
    box.hipcc(f"{RDC} main.o -o prog")
    assert box.launch("prog").stdout == "42"
