"""`HIP_PLATFORM=nvidia`, held to the real hipcc with an nvcc that prints its arguments."""

import pytest

from tests.support.messages import assert_mentions
from tests.support.toolchains import CLANG_15, ROCM_7, on_toolchains

LINES = [
    "-c a.cpp -O2 -o a.o",
    "a.o b.o -o a.cpp",
    "-c a.hip -fPIC -DNAME='\"a b\"'",
    "a.cu b.c a.o -Wl,-z,now -lm",
    "b.c a.cc -use_fast_math -stdlib=libc++ --hipcc-func-supp -use-staticlib",
    "-M a.cpp",
    "-E -x c++ a.inc",
    "-x cu a.cpp -c -arch=sm_80 --options-file more",
    "-shared -fPIC a.o -o liba.so",
    "--genco a.cpp -o a.ptx",
    "--version",
    "--short-version",
]


@pytest.fixture
def nvidia(box):
    box.write("cuda/bin/nvcc", '#!/bin/sh\nprintf "%s\\n" "$@"\nexit ${STATUS:-0}')
    (box / "cuda/bin/nvcc").chmod(0o755)
    # The hipcc in Perl learns of nvcc from HIP_COMPILER.
    return {"HIP_PLATFORM": "nvidia", "HIP_COMPILER": "nvcc", "CUDA_PATH": str(box / "cuda")}


@on_toolchains(CLANG_15, ROCM_7)
def test_nvcc_gets_the_arguments_that_hipcc_gives_it(box, nvidia):
    for line in LINES:
        theirs = box.run(f"/usr/bin/hipcc {line}", nvidia).stdout
        ours = box.hipcc(line, nvidia).stdout
        assert ours.splitlines() == [each for each in theirs.splitlines() if not each.startswith("Warning")], line


def test_status_is_nvccs_and_only_the_headers_are_needed(box, nvidia):
    box.write("hip/include/hip/hip_runtime.h", "")
    variables = {"HIP_PATH": str(box / "hip"), "HIP_CLANG_PATH": "/nowhere", "HIPCC_COMPILE_FLAGS_APPEND": "-DA -DB"}
    result = box.hipcc("-c a.cpp", nvidia | variables | {"STATUS": "3"}, check=False)
    assert result.returncode == 3
    assert result.stdout.split()[-7:] == [str(box / "hip/include"), "-x", "cu", "-c", "a.cpp", "-DA", "-DB"]


def test_missing_nvcc_is_explained(box, nvidia):
    assert_mentions(box.hipcc_error("-c a.cpp", nvidia | {"CUDA_PATH": "/nowhere"}), "/nowhere/bin/nvcc", "CUDA_PATH")
