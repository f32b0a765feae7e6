"""What verification can find. What can only be a mistake is an error; what may be intended is a doubt."""

from typing import NamedTuple

from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION


class Problem(NamedTuple):
    summary: str
    cure: str
    is_doubt: bool = False  # a warning, or an error when strict


UNLOADABLE = Problem("the runtime could not load this device code:", "Build it again, or see `hipcc-py repair`.")
LOST = Problem(
    "the device link lost kernels or variables:",
    "Check -Xoffload-linker and -mllvm options for one that hides or removes symbols.",
)
HOST_ONLY = Problem(
    "these kernels and variables have no device code:",
    "Compile the file without --cuda-host-only, or link its device code too. If that was stripped, build it again.",
)
UNBACKED = Problem(
    "the output registers these, but its device code lacks them:",
    "Compile their files without --cuda-host-only, and repeat any separate device link.",
)
UNREACHABLE = Problem(
    "these inputs' records of kernels and variables have lost the symbols by which they are registered:",
    "Build them again, and let objcopy or strip keep the symbols .offloading.entry.* global.",
)
STALE = Problem(
    "these inputs count as device-linked, but their fat binary lacks some of their code:",
    "Repeat that device link with the present objects, or leave its output out of this link.",
)
DROPPED = Problem(
    "the host linker left the device code out of the output.",
    f"Keep the section {FAT_BINARY_SECTION} in the linker script.",
)
ASTRAY = Problem(
    "in the output, these records would hand the runtime something that is no fat binary:",
    f"Keep the section {FAT_BINARY_SECTION} in the linker script, or build the objects again.",
)
LEFT_OUT = Problem(
    "the host registers these, but the source leaves them out of the device code:",
    "Using one on that target aborts the program. Put the #if inside the kernel, not around it.",
    is_doubt=True,
)
HIDDEN = Problem(
    "the host registers these variables, but clang hides them from the runtime:",
    "If host code uses one, it aborts the program. Make that one a plain variable in a named namespace.",
    is_doubt=True,
)
LOST_TEXTURE = Problem(
    "the host binds textures or surfaces, but clang leaves these out of the device code:",
    "Drop the `static`, and move the reference out of any unnamed namespace; or use a texture object.",
)
DIFFERING = Problem(
    "the inputs are built for different targets, so a GPU may find only some of the kernels:",
    "Compile them all with the same --offload-arch.",
    is_doubt=True,
)
UNSERVED = Problem(
    "the link names targets that these inputs, compiled without -fgpu-rdc, were not built for:",
    "Give the same --offload-arch when compiling.",
    is_doubt=True,
)
TOO_NEW = Problem(
    "the HIP runtime being linked, {runtime}, is too old for this device code:",
    "Set HIP_LIB_PATH to a newer runtime, or build with an older -mcode-object-version or target.",
    is_doubt=True,
)
REGISTERED_TWICE = Problem(
    "the HIP runtime being linked, {runtime}, aborts at start-up when several units register one variable:",
    "Define it in one unit and declare it extern in the others, or set HIP_LIB_PATH to a newer runtime.",
    is_doubt=True,
)
