"""With no target from anywhere, device code is refused, and all else builds."""

import pytest

from tests.support.messages import assert_mentions
from tests.support.sandbox import GFX90A, HIPCC_PY, TINY
from tests.support.toolchains import CLANG_15, CLANG_19, CLANG_24, ROCM_7, on_every_toolchain, on_toolchains

KERNEL = "KERNEL(k) {} int main() { LAUNCH(k); }"
FUNCTION = "__device__ int f() { return 1; }"
WITH_DEVICE_CODE = [
    (KERNEL, "-o prog"),
    (KERNEL, "-fgpu-rdc -o prog"),
    (KERNEL, "-c -flto -MD"),
    (KERNEL, "-c -o /dev/null"),
    (KERNEL, "-c -g -gsplit-dwarf"),
    (KERNEL, "--genco"),
    (KERNEL, "-S"),
    (KERNEL, "-S -emit-llvm --cuda-device-only"),
    ("__device__ int variable;", "-c"),
    (FUNCTION, "-c -fgpu-rdc"),
    ("template <int N> __device__ int f() { return N; } template __device__ int f<1>();", "-c -fgpu-rdc"),
    ("#if defined __gfx90a__ || !defined __HIP_DEVICE_COMPILE__\nKERNEL(k) {}\n#endif", "-c -fgpu-rdc"),
]


@on_every_toolchain
def test_device_code_is_refused(box):
    for source, flags in WITH_DEVICE_CODE:
        box.write("k.hip", source)
        message = box.hipcc_error(f"{TINY} {flags} k.hip")
        assert_mentions(message, "k.hip has device code", "--offload-arch", "HCC_AMDGPU_TARGET")


@on_toolchains(CLANG_19, ROCM_7)
@pytest.mark.parametrize("flags", ["", "-fgpu-rdc"])
def test_new_driver_of_an_older_clang_tells_them_apart_too(box, flags):
    box.write("k.hip", "static KERNEL_VARIABLE int v; int *address() { return &v; }")
    command = f"{TINY} --offload-new-driver {flags} -c k.hip"
    assert_mentions(box.hipcc_error(f"{command} -DKERNEL_VARIABLE=__device__"), "has device code")
    assert box.hipcc(f"{command} -DKERNEL_VARIABLE=").stderr == ""


@on_toolchains(CLANG_15, CLANG_24)
def test_refused_code_is_not_printed(box):
    box.write("k.hip", KERNEL)
    for flags in ("-S --cuda-device-only", "-c", "--genco"):
        result = box.hipcc(f"{TINY} {flags} k.hip -o -", check=False)
        assert (result.returncode, result.stdout) == (1, "")


@on_every_toolchain
def test_host_code_builds_and_links_beside_any_target(box):
    box.write("host.cpp", "#include <hip/hip_runtime.h>\nint host() { return 0; }")
    box.write("both.hip", "__host__ __device__ int both() { return 0; }")
    box.write("k.hip", "int host(), both(); KERNEL(k) {} int main() { LAUNCH(k); return host() + both(); }")
    assert box.hipcc("-O0 -fgpu-rdc -c host.cpp").stderr == ""
    assert box.hipcc(f"{TINY} -O0 -c both.hip").stderr == ""
    assert box.hipcc(f"{TINY} -fgpu-rdc {GFX90A} k.hip host.o both.o -o prog").stderr == ""
    assert box.kernels("prog") == {"gfx90a": ["k"]}


@on_every_toolchain
def test_calls_that_make_no_device_code_work(box):
    box.write("k.hip", KERNEL)
    box.write("probe.cpp", "int main() {}")
    calls = [f"{flags} k.hip" for flags in ("-E", "-M", "-fsyntax-only", "-c --cuda-host-only")]
    calls += [
        f"{flags} probe.cpp" for flags in ("", "-fgpu-rdc", "-S", "--genco", "-c -save-temps", "-c -g -gsplit-dwarf")
    ]
    for call in calls:
        assert box.hipcc(f"{TINY} {call}").stderr == ""


def test_guess_can_be_accepted(box):
    box.write("k.hip", KERNEL)
    assert box.hipcc(f"{TINY} --hipcc-ignore=guessed-target k.hip -o prog").stderr == ""
    assert list(box.kernels("prog").values()) == [["k"]]


def test_error_of_a_device_pass_says_that_its_target_was_a_guess(box):
    box.write("k.hip", "#if defined __HIP_DEVICE_COMPILE__ && !defined __gfx90a__\n#error too old\n#endif")
    assert_mentions(box.hipcc_error(f"{TINY} -c k.hip"), "too old", "guess", "--offload-arch")


@on_toolchains(CLANG_15, ROCM_7)
def test_launched_clang_takes_the_variable_in_place_of_its_guess_alone(box):
    box.write("k.hip", KERNEL)
    box.write("gpu.cfg", "--offload-arch=gfx908")
    call = f"launch {box.toolchain.clang_folder}/clang++ -nogpulib {TINY} -c k.hip"
    assert_mentions(box.hipcc_error(call), "has device code")
    for flags, target in [("", "gfx90a"), ("--config ./gpu.cfg", "gfx908")]:
        box.run(f"{HIPCC_PY} {call} {flags}", {"HCC_AMDGPU_TARGET": "gfx90a"})
        assert box.kernels("k.o") == {target: ["k"]}
