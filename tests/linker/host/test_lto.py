"""An -fgpu-rdc -flto object is a bare bundle, which no host linker or archive index can read."""

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import RDC, Sandbox
from tests.support.toolchains import on_every_toolchain

pytestmark = on_every_toolchain


def build_objects(box: Sandbox) -> None:
    box.compile(
        f"{RDC} -flto",
        main="void go(); int main() { go(); return hipDeviceSynchronize(); }",
        kern="__device__ int twice(int); KERNEL(wanted) { *out = twice(*out); } void go() { LAUNCH(wanted); }",
        dev="__device__ int twice(int x) { return 2 * x; }",
        spare="KERNEL(spare) {}",
    )
    box.hipcc(f"{RDC} -c -x hip /dev/null -nogpuinc -o not-lto.o")
    box.run("ar rcs libk.a dev.o spare.o kern.o")


@pytest.mark.parametrize(
    "inputs",
    [
        "main.o kern.o dev.o not-lto.o",
        "main.o libk.a",
        "main.o -L. -lk -fuse-ld=lld",
        "main.o -Wl,libk.a -fuse-ld=gold",
        "main.o libk.a -fuse-ld=mold",
    ],
    ids=["objects", "archive", "dash-l-lld", "Wl-gold", "mold"],
)
def test_lto_objects_link(box, prebuilt, inputs):
    prebuilt(build_objects)
    box.hipcc(f"{RDC} -flto {inputs} -o prog")
    assert box.kernels("prog") == {"gfx90a": ["wanted"]}
    assert box.launch("prog").kernels == ["wanted"]


def test_names_that_bitcode_registers_are_verified(box, prebuilt):
    prebuilt(build_objects)
    box.compile(f"{RDC} -flto --cuda-host-only", host_only="KERNEL(no_code) {}")
    box.compile(f"{RDC} -flto", partial="#ifndef __HIP_DEVICE_COMPILE__\nKERNEL(left_out) {}\n#endif\nKERNEL(k) {}")
    assert_mentions(box.hipcc_error("-flto main.o libk.a host_only.o -o prog"), "host_only.o: ", "no_code")
    assert_mentions(box.hipcc_error("-flto main.o libk.a partial.o -o prog"), "partial.o: ", "left_out", "#if")
