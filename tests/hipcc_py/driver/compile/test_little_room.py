"""A temporary folder with room for a plain compile, and for no more."""

from tests.support.sandbox import GFX90A
from tests.support.toolchains import ROCM_7, on_toolchains


@on_toolchains(ROCM_7)  # in that root, a test may mount
def test_every_compile_succeeds(box):
    box.write("k.hip", "#include <hip/hip_runtime.h>\n__global__ void k(int *p) { *p = 1; }")
    box.variables["HIPCC_PY_CACHE"] = str(box / "cache")
    box.run(f"mount -t tmpfs -o size=1m tmpfs {box.temporary_folder}")
    try:
        for number in range(3):
            report = box.hipcc(f"{GFX90A} -c k.hip -o k{number}.o --hipcc-time").stderr
        assert "hip_runtime.h was precompiled" in report
        assert "back ends: 0 of 2" in report  # so a heavy file would still be generated in parts
    finally:
        box.run(f"umount {box.temporary_folder}")
    assert box.kernels("k2.o") == {"gfx90a": ["_Z1kPi"]}
