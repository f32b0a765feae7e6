"""Lists the findings that a link reports, each above its offenders. What may be intended is only a warning."""

from hipcc_py.bundler.check.findings import finding
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION

UNLOADABLE = finding(
    "damaged", "the runtime could not load this device code:", cure="Build it again, or see `hipcc-py repair`."
)
LOST = finding(
    "lost",
    "the device link lost kernels or variables:",
    cure="Check -Xoffload-linker and -mllvm options for one that hides or removes symbols.",
)
HOST_ONLY = finding(
    "lost",
    "these kernels and variables have no device code:",
    cure="Compile the file without --cuda-host-only, or link its device code too. If it was stripped, build it again.",
)
UNBACKED = finding(
    "lost",
    "the output registers these, but its device code lacks them:",
    cure="Compile their files without --cuda-host-only, and repeat any separate device link.",
)
UNREACHABLE = finding(
    "damaged",
    "these inputs' records of kernels and variables have lost the symbols by which they are registered:",
    cure="Build them again, and let objcopy or strip keep the symbols .offloading.entry.* global.",
)
STALE = finding(
    "lost",
    "these inputs count as device-linked, but their fat binary lacks some of their code:",
    cure="Repeat that device link with the present objects, or leave its output out of this link.",
)
DROPPED = finding(
    "lost",
    "the host linker left the device code out of the output.",
    cure=f"Keep the section {FAT_BINARY_SECTION} in the linker script.",
)
ASTRAY = finding(
    "damaged",
    "in the output, these records would hand the runtime something that is no fat binary:",
    cure=f"Keep the section {FAT_BINARY_SECTION} in the linker script, or build the objects again.",
)
LEFT_OUT = finding(
    "left-out",
    "the host registers these, but the source leaves them out of the device code:",
    "warning",
    "Using one on that target aborts the program. Put the #if inside the kernel, not around it.",
)
HIDDEN = finding(
    "hidden-variable",
    "the host registers these variables, but clang hides them from the runtime:",
    "warning",
    "If host code uses one, it aborts the program. Make that one a plain variable in a named namespace.",
)
LOST_TEXTURE = finding(
    "lost",
    "the host binds textures or surfaces, but clang leaves these out of the device code:",
    cure="Drop the `static`, and move the reference out of any unnamed namespace; or use a texture object.",
)
DIFFERING = finding(
    "differing-targets",
    "the inputs are built for different targets, so a GPU may find only some of the kernels:",
    "warning",
    "Compile them all with the same --offload-arch.",
)
UNSERVED = finding(
    "no-code-for-gpu",
    "the link names targets that these inputs, compiled without -fgpu-rdc, were not built for:",
    "warning",
    "Give the same --offload-arch when compiling.",
)
TOO_NEW = finding(
    "too-new",
    "the HIP runtime being linked, {runtime}, is too old for this device code:",
    "warning",
    "Set HIP_LIB_PATH to a newer runtime, or build with an older -mcode-object-version or target.",
)
REGISTERED_TWICE = finding(
    "too-new",
    "the HIP runtime being linked, {runtime}, aborts at start-up when several units register one variable:",
    "warning",
    "Define it in one unit and declare it extern in the others, or set HIP_LIB_PATH to a newer runtime.",
)
