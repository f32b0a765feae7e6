from tests.support.sandbox import RDC
from tests.support.toolchains import on_every_toolchain

UNIT = """
    static __device__ int value = {0};
    KERNEL(bump{0}) {{ value += *out; }}
    int get{0}() {{ return device_value(value); }}
"""


@on_every_toolchain
def test_static_variable_that_a_kernel_uses_before_the_host_does(box):
    """Clang leaves it undefined. Each unit must get its own."""
    main = 'int get4(), get5(); int main() { printf("%d %d", get4(), get5()); }'
    box.compile(RDC, four=UNIT.format(4), five=UNIT.format(5), main=main)
    box.hipcc("main.o four.o five.o -o prog")
    assert box.kernels("prog") == {"gfx90a": ["bump4", "bump5"]}
    assert box.launch("prog").stdout == "4 5"


def test_variable_that_clang_hides_from_the_runtime_gets_its_own_cure(box):
    box.compile(RDC, main="namespace { __device__ int v; } KERNEL(k) { v++; } int main() { return device_value(v); }")
    is_hidden = box.toolchain.major == 15
    said = box.hipcc_error("main.o -o prog") if is_hidden else box.hipcc("main.o -o prog").stderr
    assert ("(anonymous namespace)::v" in said, "named namespace" in said) == (is_hidden, is_hidden)
