"""`hipcc-py doctor`, on the two real installations and on mixtures of them."""

import re
from pathlib import Path

import pytest

from hipcc_py.cache.own_version import VERSION
from hipcc_py.doctor.diagnosis import examine_stack
from hipcc_py.doctor.loader import Library
from hipcc_py.doctor.stack import Component
from tests.support.messages import assert_mentions
from tests.support.sandbox import Sandbox
from tests.support.toolchains import CLANG_19, REPOSITORY, ROCM_6_3, on_toolchains

MAIN = "KERNEL(k) {} int main() { LAUNCH(k); }"
SOUND = "No problem was found"


def doctor(box: Sandbox, arguments: str, status: int, **variables: str) -> str:
    box.share_temporary_folder()
    result = box.hipcc(f"doctor {arguments}", variables, check=False)
    assert (result.returncode, result.stderr) == (status, ""), result.stdout
    assert (SOUND in result.stdout) == (status == 0)
    return result.stdout


def rocminfo(box: Sandbox, isa: str) -> str:
    box.write("rocminfo.txt", f"Agent 2\n  Name: {isa.partition(':')[0]}\n  ISA 1\n    Name: amdgcn-amd-amdhsa--{isa}")
    return "--rocminfo rocminfo.txt"


def program(box: Sandbox) -> None:
    box.compile("--offload-arch=gfx902:xnack- --offload-arch=gfx1011", main=MAIN)
    box.hipcc("main.o -o prog")


def test_a_sound_installation_and_program(box, prebuilt):
    prebuilt(program)
    shown = doctor(box, f"prog {rocminfo(box, 'gfx902:xnack-')}", 0)
    assert_mentions(shown, "clang", "libamdhip64.so", "libhsa-runtime64.so", "libamd_comgr.so", "gfx902:xnack-")
    assert "error" not in shown and "warning" not in shown
    assert re.search(rf"hipcc-py +{re.escape(VERSION)}", shown)
    claims = shown.splitlines()[-1]
    assert_mentions(claims, "symbols bind", "serves gfx902:xnack-", "the runtime loads")
    assert "compiles" not in claims


def test_nothing_is_claimed_of_a_runtime_that_was_not_asked(box, prebuilt):
    prebuilt(program)
    shown = box.hipcc("doctor prog --gpu gfx1011", {"CC": "no-such-cc"}).stdout
    assert_mentions(shown, "warning: the C compiler no-such-cc", "whether the runtime loads the code")
    assert "loads" not in shown.splitlines()[-1]


@pytest.mark.parametrize("variable", ["HIP_LIB_PATH", "DEVICE_LIB_PATH"])
def test_a_wrong_variable(box, variable):
    assert f"error: {variable}=/nowhere is not a folder" in doctor(box, "--gpu gfx90a", 1, **{variable: "/nowhere"})


def test_an_apu_in_the_wrong_xnack_mode(box, prebuilt):
    prebuilt(program)
    assert_mentions(
        doctor(box, f"prog {rocminfo(box, 'gfx902:xnack+')}", 1), "no code for gfx902:xnack+", "HSA_XNACK=0"
    )


@on_toolchains(CLANG_19)
def test_the_installed_comgr_is_asked(box):
    assert_mentions(doctor(box, "--gpu gfx1100", 0), "a small kernel compiles", "the runtime loads it")
    assert_mentions(doctor(box, "--gpu gfx950", 1), "COMGR 2.8", "not know gfx950", "ROCm 6.4 or later")


def test_a_gpu_that_is_served_in_one_mode_only_is_not_called_served(box, prebuilt):
    prebuilt(program)
    shown = doctor(box, "prog --gpu gfx902", 0)
    assert "served only in the modes" in shown and "serves" not in shown.splitlines()[-1]


def test_a_library_that_is_built_only_for_others(box, prebuilt):
    prebuilt(program)
    (box / "lib").mkdir()
    (box / "lib/librocrand.so.1").symlink_to(REPOSITORY / ".toolchains/samples/librocrand.so")
    box.hipcc("main.o -Wl,--no-as-needed lib/librocrand.so.1 -Wl,-rpath,$ORIGIN/lib -o prog")
    (error,) = (line for line in doctor(box, "prog --gpu gfx1011:xnack-", 1).splitlines() if "error" in line)
    assert_mentions(error, "librocrand.so.1", "no code for gfx1011")


def test_a_library_that_is_not_found(box, prebuilt):
    prebuilt(program)
    box.run("cc -shared -x c /dev/null -o libgone.so")
    box.hipcc("main.o -Wl,--no-as-needed -L. -lgone -o prog")
    assert "libgone.so, which prog needs, is not found" in doctor(box, "prog --gpu gfx1011", 1)


def test_a_half_upgraded_installation(box, prebuilt):
    prebuilt(program)
    (box / "libhsa-runtime64.so.1").symlink_to(ROCM_6_3 / "lib/libhsa-runtime64.so.1")
    shown = doctor(box, "prog --gpu gfx1011", 1, LD_LIBRARY_PATH=str(box.folder))
    assert_mentions(shown, "not of one release", "ROCr is of ROCm 6.2 to 6.3", "LD_LIBRARY_PATH")


def test_amd_file_names_and_a_comgr_that_crashes(box, prebuilt):
    prebuilt(program)
    box.write("crash.c", "__attribute__((constructor)) void crash(void) { __builtin_trap(); }")
    box.run("cc -shared -fPIC crash.c -o libamd_comgr.so.2.6.60002")
    (box / "libamd_comgr.so.2").symlink_to("libamd_comgr.so.2.6.60002")
    (box / "libamd_comgr.so.3").symlink_to("libamd_comgr.so.2.6.60002")
    shown = doctor(box, "prog --gpu gfx1011", 1, LD_LIBRARY_PATH=str(box.folder))
    assert_mentions(shown, "COMGR is of ROCm 6.0", "crashed with signal")


def test_device_libraries_that_clang_cannot_read(box):
    shown = doctor(
        box,
        "--gpu gfx90a",
        1,
        HIP_DEVICE_LIB_PATH=str(ROCM_6_3 / "lib/amdgcn/bitcode"),
        HIP_CLANG_PATH=str(box.toolchain.clang_folder),
    )
    assert "cannot read" in shown


def test_a_program_needs_no_toolchain(box, prebuilt):
    prebuilt(program)
    assert "ROCM_PATH" in doctor(box, "prog --gpu gfx1011", 0, ROCM_PATH="/nowhere")
    assert "ROCM_PATH" in doctor(box, "--gpu gfx1011", 1, ROCM_PATH="/nowhere")
    assert "name a program" in box.hipcc_error(f"doctor {Path(__file__)}")


@pytest.mark.parametrize(
    ("folder", "runtime", "is_sound"),
    [
        ("/usr/lib/x86_64-linux-gnu", (5, 7), True),
        ("/usr/lib/x86_64-linux-gnu", (6, 3), False),
        ("/opt/lib", (5, 7), False),
    ],
)
def test_only_a_distribution_may_mix_releases(folder, runtime, is_sound):
    releases = {"HIP runtime": runtime, "ROCr": (6, 1), "COMGR": (6, 0)}
    stack = [
        Component(name, Library(name, f"{folder}/{name}", ""), "", (each, each)) for name, each in releases.items()
    ]
    assert (not list(examine_stack(stack, []))) == is_sound
