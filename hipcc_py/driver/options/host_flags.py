"""Keeps flags that mean something only on the host from the device, to which clang would give them too.

There they are refused, or leave calls to a runtime that no GPU has. `test_host_flags.py` tries them on each clang.
"""

from hipcc_py.toolchain.installation import Toolchain

from .command_line import CommandLine, DriverArgument
from .table import Role

# Each is the start of a flag.
_HARDENING = (
    "-fcf-protection",
    "-fstack-protector",
    "-fzero-call-used-regs=",
    "-mbranch-protection=",
    "-mfunction-return=",
    "-mstack-protector-guard",
)
_HOOKS = (
    "-finstrument-function",
    "-fmemory-profile=",
    "-fpatchable-function-entry=",
    "-fsanitize-coverage",
    "-mfentry",
    "-mnop-mcount",
    "-mrecord-mcount",
)
_GCOV = ("-fprofile-arcs", "-ftest-coverage", "-fprofile-exclude-files=", "-fprofile-filter-files=")
_CODE_GENERATION = ("-fbasic-block-", "-fsplit-machine-functions", "-fsplit-stack", "-mfpmath=", "-mtls-dialect=")
_PREFIXES = (*_HARDENING, *_HOOKS, *_GCOV, *_CODE_GENERATION)
_WHOLE_FLAGS = ("--coverage", "-coverage", "-fmemory-profile", "-p", "-pg")

# These do work on the device, if the toolchain has its profile runtime for the GPU.
_PROFILING = (
    "-fcoverage-mapping",
    "-fcoverage-mcdc",
    "-fcs-profile-generate",
    "-fprofile-continuous",
    "-fprofile-generate",
    "-fprofile-instr-generate",
    "-ftemporal-profile",
)
_SANITIZE = "-fsanitize="
_SANITIZE_WITHOUT_RUNTIME = ("-fsanitize-trap", "-fsanitize-undefined-trap-on-error", "-fsanitize-minimal-runtime")


def for_both_sides(argument: DriverArgument, line: CommandLine, toolchain: Toolchain) -> list[str]:
    """The argument's words in a command that has HIP's host and device passes."""
    on_device = for_device(argument, line, toolchain)
    if on_device == list(argument.words):
        return on_device
    return [*on_device, "-Xarch_host", *argument.words]


def for_host_link(argument: DriverArgument, line: CommandLine, toolchain: Toolchain) -> list[str]:
    """For the device's sake, clang 24 would add UBSan's own runtime beside AddressSanitizer's, and the two clash."""
    if argument.name.startswith(_SANITIZE) and any(_sanitizes_addresses(each) for each in line.arguments):
        return for_both_sides(argument, line, toolchain)
    return list(argument.words)


def for_device(argument: DriverArgument, line: CommandLine, toolchain: Toolchain) -> list[str]:
    """What the device is to see of an argument."""
    name = argument.name
    if argument.role is not Role.OTHER:
        return list(argument.words)
    if name in _WHOLE_FLAGS or name.startswith(_PREFIXES):
        return []
    if name.startswith("-fxray-") and toolchain.traits.has_xray_for_host:
        return []
    if name.startswith(_PROFILING) and not toolchain.has_gpu_runtime("profile"):
        return []
    if name.startswith(_SANITIZE) and not _sanitizes_on_device(line, toolchain):
        # AddressSanitizer's runtime is among the device libraries.
        return [f"{_SANITIZE}address"] if _sanitizes_addresses(argument) else []
    return list(argument.words)


def _sanitizes_addresses(argument: DriverArgument) -> bool:
    return argument.name.startswith(_SANITIZE) and "address" in argument.name.removeprefix(_SANITIZE).split(",")


def _sanitizes_on_device(line: CommandLine, toolchain: Toolchain) -> bool:
    """Clang ignores the other sanitizers there up to version 22. From 23 on, it calls their runtime."""
    needs_none = any(argument.name.startswith(_SANITIZE_WITHOUT_RUNTIME) for argument in line.arguments)
    return needs_none or toolchain.has_gpu_runtime("ubsan_standalone")
