"""Explains the messages of the runtime, the loader and the compiler. docs/troubleshooting.md says more on each."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hipcc_py.bundler.base.errors import FormatError, reading
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.gpu.rocminfo import plain_text
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC
from hipcc_py.console.streams import read_start

MAX_SIZE = 64 << 20
_CHECK = "Run `hipcc-py check FILE --gpu GPU` on the program and its libraries"
_KPACK_IS_UNKNOWN = f"Cannot Register fat binary. FatMagic: {int.from_bytes(KPACK_MAGIC, 'little')}"


class Explanation(NamedTuple):
    messages: tuple[str, ...]
    cause: str
    cure: str
    is_vague: bool = False  # such a message follows any of the others


EXPLANATIONS = (
    Explanation(
        (
            "COMGR failed to get code object ISA name",
            "COMGR failed to get the metadata",
            "Cannot Find Global Var Sizes",
            "Cannot create kernels",
            "create kernel metadata map using COMgr",
            "No amdhsa.version metadata found",
        ),
        "a code object is empty or unreadable, as after an -fgpu-rdc link that found no device code for the GPU",
        f"{_CHECK}. Link it again with hipcc-py, or run `hipcc-py repair FILE --relink`.",
    ),
    Explanation(
        ("Cannot find Symbol with name", "Cannot create GlobalVar Obj for symbol"),
        "the host code registers a kernel or variable that the device code lacks",
        f"{_CHECK}. Link it again with hipcc-py, or run `hipcc-py repair FILE --relink`.",
    ),
    Explanation(
        ("Cannot find CO in the bundle", "No compatible code objects found for", "Unable to find code object for all"),
        "the program or a library has no code for this GPU",
        "`hipcc-py doctor PROGRAM` names the file. Build it with --offload-arch for this GPU.",
    ),
    Explanation(
        ("AMD HSA Code Object loading failed", "Cannot Get Symbol"),
        "a code object uses an undefined symbol, or is stripped",
        f"{_CHECK}. A call across files needs -fgpu-rdc.",
    ),
    Explanation(
        ("null sections",),
        "a code object is stripped of the sections that the runtime reads",
        "Restore its symbols with `hipcc-py repair FILE`, and do not strip code objects.",
    ),
    Explanation(
        ("Cannot register Static Global Var",),
        "a device variable is registered twice, or has the size zero",
        "Define an inline or template variable in one unit only, and give an empty array an element.",
    ),
    Explanation(
        ("Could not find the program ISA",),
        "the device code is newer than the runtime",
        "Use a newer ROCm, or convert the file with `hipcc-py repair --rocm X.Y`.",
    ),
    Explanation(
        ("is not compatible with the device ISA",),
        "a bundle's label and its code object name different targets",
        "Mend the labels with `hipcc-py repair`.",
    ),
    Explanation(
        ("kpack code objects", "kpack_load_code_object failed", "Kpack binary detected", _KPACK_IS_UNKNOWN),
        "the device code is in kpack archives that are missing, or that this runtime cannot load",
        "Install the device package for this GPU, or run `hipcc-py repair FILE --embed`.",
    ),
    Explanation(
        ("rocBLAS error: Cannot read", "Could not initialize Tensile"),
        "rocBLAS has no Tensile library for this GPU",
        "Install a rocBLAS that is built for it; `hipcc-py check FOLDER --gpu GPU` tells whether one is.",
    ),
    Explanation(
        ("rocblaslt error: Cannot read", "rocblaslt error: Could not load", "Make sure that HIPBLASLT_TENSILE_LIBPATH"),
        "hipBLASLt has no Tensile library for this GPU",
        "`hipcc-py doctor PROGRAM` names its folder. Install a hipBLASLt that is built for this GPU.",
    ),
    Explanation(
        ("undefined symbol:",),
        "a library lacks a function that another file calls; most often it is older than the one built against",
        "`hipcc-py doctor FILE` names the function and the libraries. Check LD_LIBRARY_PATH.",
    ),
    Explanation(
        ("not found (required by", "with link time reference"),
        "a library lacks a symbol version, so it is older than the one that the file was built against",
        "`hipcc-py doctor FILE` names the library. Use a newer one, and check LD_LIBRARY_PATH.",
    ),
    Explanation(
        ("cannot open shared object file",),
        "a library is not found",
        "`hipcc-py doctor FILE` says which file needs it. Install it, or add its folder to LD_LIBRARY_PATH.",
    ),
    Explanation(
        ("cannot enable executable stack",),
        "a library asks for an executable stack, which glibc 2.41 and later refuse to dlopen",
        "Link it with -Wl,-z,noexecstack, or run `patchelf --clear-execstack` on it.",
    ),
    Explanation(
        ("registered more than once", "inconsistency in registered CommandLine options"),
        "the process has two copies of LLVM, most often from a second COMGR",
        "`hipcc-py doctor --python ENV` names both. Take the other ROCm out of LD_LIBRARY_PATH.",
    ),
    Explanation(
        (
            "'cmath' file not found",
            "'cstdlib' file not found",
            "'type_traits' file not found",
            "Could not find standard C++ header",
            "cannot find -lstdc++",
            "unable to find library -lstdc++",
        ),
        "clang has chosen a GCC whose C++ headers or library are not installed",
        "Install the C++ headers of the newest GCC (g++-N or libstdc++-N-dev), or name another with --gcc-install-dir.",
    ),
    Explanation(
        ("Failed to compile spirv", "unable to convert SPIRV to BC"),
        "the GPU gets SPIR-V, which this COMGR cannot compile",
        "Install a COMGR that is built with the SPIR-V translator, or build with --offload-arch for this GPU.",
    ),
    Explanation(
        ("hostcall not supported", "Pcie atomics not enabled"),
        "a kernel uses assert, printf or malloc, which need PCIe atomics, and the GPU's link has none",
        "`hipcc-py doctor PROGRAM` names the kernels. Compile with -DNDEBUG and -mprintf-kind=buffered.",
    ),
    Explanation(
        ("HSA_STATUS_ERROR_INVALID_ISA", "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION"),
        "the GPU was given code for another processor",
        "Unset HSA_OVERRIDE_GFX_VERSION, and build with --offload-arch for this GPU.",
    ),
    Explanation(
        ("Memory access fault by GPU", "HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION"),
        "a kernel was loaded and ran, and used an address that is not mapped",
        "Run with AMD_SERIALIZE_KERNEL=3 and AMD_LOG_LEVEL=3: the last kernel named is the one.",
    ),
    Explanation(
        ("hipErrorNoDevice", "no ROCm-capable device is detected"),
        "the runtime found no GPU that it can use",
        "Run `hipcc-py doctor`, which checks the driver, your rights, HIP_VISIBLE_DEVICES and the runtime's age.",
    ),
    Explanation(
        (
            "hipErrorNoBinaryForGpu",
            "no kernel image is available",
            "hipErrorInvalidDeviceFunction",
            "invalid device function",
        ),
        "no code could be loaded for this GPU; most often none was built for it",
        f"{_CHECK}, and build with --offload-arch for it. AMD_LOG_LEVEL=1 makes the runtime say more.",
        is_vague=True,
    ),
    Explanation(
        ("hipErrorInvalidImage", "device kernel image is invalid", "hipErrorInvalidKernelFile", "invalid kernel file"),
        "the device code is too new for the runtime, damaged, or not for this GPU",
        f"{_CHECK}, with --rocm X.Y. AMD_LOG_LEVEL=1 makes the runtime say more.",
        is_vague=True,
    ),
)


def explain_log(path: str) -> Iterator[Finding]:
    with reading(path):
        if len(pasted := read_start(path, MAX_SIZE + 1)) > MAX_SIZE:
            raise FormatError(f"it is larger than {MAX_SIZE} bytes; give its end, as `tail` prints it")
    found = _explanations_of(plain_text(pasted))
    telling = [each for each in found if not each.is_vague]
    for each in telling or found:
        yield Finding("", "error", "setup", f'"{found[each]}": {each.cause}', each.cure)


def cure_for(output: str) -> str | None:
    """For what a child of `doctor` has printed."""
    for each in _explanations_of(output):
        if not each.is_vague:
            return f"{each.cause[0].upper()}{each.cause[1:]}. {each.cure}"
    return None


def _explanations_of(output: str) -> dict[Explanation, str]:
    """Each with the first of its messages that the output holds."""
    text, found = _squeezed(output), dict[Explanation, str]()
    for explanation in EXPLANATIONS:
        for message in explanation.messages:
            if _squeezed(message) in text:
                found.setdefault(explanation, message)
    return found


def _squeezed(text: str) -> str:
    """A message may be wrapped anywhere, and its lines quoted."""
    return re.sub(r"[\s>]+", "", text).lower()
