"""Lists the findings that a link reports, each above its offenders. Their severities are those of `check`."""

from hipcc_py.bundler.check.counterparts import NAMED_DIFFERENTLY
from hipcc_py.bundler.check.findings import Finding, finding
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION

UNLOADABLE = finding(
    "damaged", "the runtime could not load this device code:", cure="Build it again, or see `hipcc-py repair`."
)
UNREAD = finding("newer-format", "hipcc-py cannot tell whether this device code loads:", cure="Upgrade hipcc-py.")
LOST = finding(
    "lost",
    "the device link lost kernels or variables:",
    cure="Check -Xoffload-linker and -mllvm options for one that hides or removes symbols.",
)
ON_NO_TARGET = finding(
    "lost",
    "the host registers these, but no target has them, so using one aborts the program:",
    cure="Let the device passes see each definition and launch: put any #if inside the kernel, not around it.",
)
RENAMED = finding(
    "lost",
    "the host registers these, but the device code has them under other names, so using one aborts the program:",
    cure=NAMED_DIFFERENTLY,
)
HOST_ONLY = finding(
    "lost",
    "these kernels and variables have no device code:",
    cure="Compile the file without --cuda-host-only, or link its device code too. If it was stripped, build it again.",
)
UNREACHABLE = finding(
    "damaged",
    "these inputs' records of kernels and variables have lost the symbols by which they are registered:",
    cure="Build them again, and let objcopy or strip keep the symbols .offloading.entry.* global.",
)
INCOMPLETE = finding("stale", "these inputs count as device-linked, but their fat binary lacks some of their code:")
OUTDATED = finding("stale", "the device code of these inputs has changed since it was device-linked:")
DROPPED = finding(
    "lost",
    "the host linker left the device code out of the output.",
    cure=f"Keep the section {FAT_BINARY_SECTION} in the linker script.",
)
LEFT_OUT = finding("left-out", "the host registers these, but the source leaves them out of the device code:")
HIDDEN = finding(
    "hidden-variable",
    "the host registers these variables, but clang hides them from the runtime:",
    cure="If host code uses one, it aborts the program. Make that one a plain variable in a named namespace.",
)
HIDDEN_AND_USED = finding(
    "lost",
    "host code uses these variables, but clang hides them from the runtime, which then aborts:",
    cure="Make each a plain variable in a named namespace.",
)
LOST_TEXTURE = finding(
    "lost",
    "the host binds textures or surfaces, but clang leaves these out of the device code:",
    cure="Drop the `static`, and move the reference out of any unnamed namespace; or use a texture object.",
)
DIFFERING = finding(
    "differing-targets",
    "the inputs are built for different targets, so a GPU may find only some of the kernels:",
    cure="Compile them all with the same --offload-arch.",
)
PARTLY_SERVED = finding(
    "differing-targets",
    "the link names targets that these inputs, compiled without -fgpu-rdc, were not built for:",
    cure="Give the same --offload-arch when compiling.",
)
UNSERVED = finding(
    "no-code-for-gpu",
    "these inputs have code for none of the link's targets, so their kernels could never run:",
    cure="Compile them again with the link's --offload-arch.",
)
UNSERVED_BY_LIBRARY = finding(
    "differing-targets",
    "these shared libraries have code for none of the link's targets:",
    cure="To use their kernels, the program must find another build of them when it starts.",
)
TOO_NEW = finding(
    "too-new",
    "the HIP runtime being linked, {runtime}, is too old for this device code:",
    cure="Set HIP_LIB_PATH to a newer runtime, or build with an older -mcode-object-version or target.",
)
REGISTERED_TWICE = finding(
    "registered-twice",
    "the HIP runtime being linked, {runtime}, aborts at start-up when several units register one variable:",
    cure="Define it in one unit and declare it extern in the others, or set HIP_LIB_PATH to a newer runtime.",
)
SIZELESS = finding(
    "registered-twice",
    "these device variables have no size, and the runtime aborts at start-up if the next one has the same address:",
    cure="Give each an element.",
)
NAME_CLASH = finding(
    "name-clash", "the output and a library export different kernels under one name, so one of them runs for both:"
)
SPLIT_VARIABLE = finding("split-variable", "these device variables have a copy in each of several device links:")


def of_bundle(found: Finding) -> Finding:
    """The heading under which a link lists an error that `check` finds in a bundle."""
    if found.kind == "too-new":
        return TOO_NEW
    return (UNREAD if found.is_doubt else UNLOADABLE)._replace(kind=found.kind)
