"""What the hipcc of each release adds to a command line."""

import pytest

from tests.support.sandbox import GFX90A

MARKS = ("-std=c++11", "-DHIP_FAST_MATH", "-lrt", "--rtlib=compiler-rt", "-amdgpu-early-inline-all=true", "-O3")


@pytest.mark.parametrize(
    ("release", "added"),
    [
        ("5.2", {"-std=c++11", "-DHIP_FAST_MATH", "-lrt", "-amdgpu-early-inline-all=true", "-O3"}),
        ("5.7", {"--rtlib=compiler-rt", "-amdgpu-early-inline-all=true", "-O3"}),
        ("6.1", {"--rtlib=compiler-rt", "-amdgpu-early-inline-all=true", "-O3"}),
        ("6.2", {"-O3"}),
        ("7.2", {"-O3"}),
    ],
)
def test_defaults_are_those_of_the_release(box, release, added):
    major, minor = release.split(".")
    box.write("hip/include/hip/hip_runtime.h", "")
    box.write("hip/share/hip/version", f"HIP_VERSION_MAJOR={major}\nHIP_VERSION_MINOR={minor}\nHIP_VERSION_PATCH=0")
    box.write("k.hip", "")
    variables = {"HIP_PATH": str(box / "hip"), "ROCM_PATH": "/usr", "HIPCC_VERBOSE": "1"}
    words = box.hipcc(f"{GFX90A} -nogpuinc -use_fast_math k.hip -###", variables).stdout.split()
    assert {mark for mark in MARKS if mark in words} == added
    assert "-use_fast_math" not in words
