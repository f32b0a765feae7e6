"""Explains the runtime's messages in a pasted log. docs/troubleshooting.md says more on each."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from hipcc_py.bundler.base.errors import FormatError, reading
from hipcc_py.bundler.check.findings import Finding, finding
from hipcc_py.bundler.gpu.rocminfo import plain_text

MAX_SIZE = 64 << 20
_CHECK = "Run `hipcc-py check FILE --gpu GPU` on the program and its libraries"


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
        ("kpack code objects", "kpack_load_code_object failed", "Kpack binary detected"),
        "the device code is in kpack archives that are missing, or that this runtime cannot load",
        "Install the device package for this GPU, or run `hipcc-py repair FILE --embed`.",
    ),
    Explanation(
        ("rocBLAS error: Cannot read", "Could not initialize Tensile"),
        "rocBLAS has no Tensile library for this GPU",
        "Install a rocBLAS that is built for it; `hipcc-py check FOLDER --gpu GPU` tells whether one is.",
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
        "Run `hipcc-py doctor`, which checks the driver, your rights and the runtime's age.",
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
    with reading(path), open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
        if len(pasted := file.read(MAX_SIZE + 1)) > MAX_SIZE:
            raise FormatError(f"it is larger than {MAX_SIZE} bytes; give its end, as `tail` prints it")
    text = _squeezed(plain_text(pasted))
    found = {each: message for each in EXPLANATIONS for message in each.messages[::-1] if _squeezed(message) in text}
    for each in [each for each in found if not each.is_vague] or found:
        yield finding("setup", f'"{found[each]}": {each.cause}', cure=each.cure)


def _squeezed(text: str) -> str:
    """A message may be wrapped anywhere, and its lines quoted."""
    return re.sub(r"[\s>]+", "", text).lower()
