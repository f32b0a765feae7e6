"""An -fgpu-rdc -flto object is a bare bundle, which no host linker or archive index can read."""

import pytest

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
    ],
    ids=["objects", "archive", "dash-l-lld", "Wl-gold"],
)
def test_lto_objects_link(box, prebuilt, inputs):
    prebuilt(build_objects)
    box.hipcc(f"{RDC} -flto {inputs} -o prog")
    assert box.kernels("prog") == {"gfx90a": ["wanted"]}
    assert box.launch("prog").kernels == ["wanted"]
