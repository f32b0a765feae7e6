"""Lists what hipcc adds to a command line. It differs by release, and the machine code depends on it."""

import os

from hipcc_py.console import environment
from hipcc_py.toolchain.discovery import missing_device_libraries, missing_runtime
from hipcc_py.toolchain.installation import CXX_HIPCC_SINCE, Toolchain
from hipcc_py.toolchain.layouts import is_system_folder

from .command_line import CommandLine

# The first HIP whose hipcc no longer does it. docs/options.md has the table.
_CXX11_UNTIL = (5, 5)
FAST_MATH_UNTIL = (5, 7)
_SYSTEM_LIBRARIES_UNTIL = (5, 7)
_EXTRA_INCLUDES_UNTIL = (5, 7)
_COMPILER_RT_UNTIL = (6, 2)
_INLINE_ALL_UNTIL = (6, 2)
_PLAIN_LINK_UNTIL = (5, 7)

_INLINE_ALL = ("-mllvm", "-amdgpu-early-inline-all=true", "-mllvm", "-amdgpu-function-calls=false")
_HCC_COMPATIBILITY = ("-Xclang", "-fallow-half-arguments-and-returns", "-D__HIP_HCC_COMPAT_MODE__=1")
_NO_DEVICE_LIBRARIES = ("-nogpulib", "-nocudalib", "--no-offloadlib")
_DEVICE_LIBRARY_FLAGS = ("--rocm-device-lib-path=", "--hip-device-lib-path=")


def appended_flags(line: CommandLine, toolchain: Toolchain) -> tuple[list[str], list[str]]:
    """`HIPCC_*_FLAGS_APPEND`, to go before or after the user's arguments. The Perl hipcc puts them first."""
    extra = environment.words("HIPCC_COMPILE_FLAGS_APPEND") if line.sources else []
    if line.links:
        extra += environment.words("HIPCC_LINK_FLAGS_APPEND")
    return (extra, []) if toolchain.version.release < CXX_HIPCC_SINCE else ([], extra)


def clang_command(toolchain: Toolchain) -> list[str]:
    return [toolchain.clang] if "++" in os.path.basename(toolchain.clang) else [toolchain.clang, "--driver-mode=g++"]


def locating_flags(toolchain: Toolchain) -> list[str]:
    """Tell clang which ROCm this is, so that it does not search for one of its own."""
    major, minor, patch, _ = toolchain.version
    flags = [f"--rocm-path={toolchain.rocm_path}", f"--hip-version={major}.{minor}.{patch}"]
    return flags + ([f"--hip-path={toolchain.hip_path}"] if toolchain.hip_path != toolchain.rocm_path else [])


def flags_for_tools(toolchain: Toolchain) -> list[str]:
    """All that a plain clang, or a tool made of it, needs in order to read HIP with this toolchain."""
    folders = include_folders(toolchain) if toolchain.version.release < _EXTRA_INCLUDES_UNTIL else []
    libraries = [f"--rocm-device-lib-path={folder}" for folder in toolchain.device_libraries]
    return [*locating_flags(toolchain), *libraries, *(f"-isystem{folder}" for folder in folders)]


def if_needed(flags: list[str]) -> list[str]:
    """Flags of ours, of which clang must not say that it has no use for them: builds make that an error."""
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"]


def optimisation_flags(line: CommandLine) -> list[str]:
    return [] if line.clang or line.has("-O") else ["-O3"]


def compile_flags(language: str, line: CommandLine, toolchain: Toolchain) -> list[str]:
    flags = optimisation_flags(line)
    if line.clang or language not in ("hip", "hip-cpp-output", "c++", "c++-header", "c"):
        return flags
    if language != "c" and toolchain.version.release < _CXX11_UNTIL:
        flags.append("-std=c++11")
    if language != "hip-cpp-output":
        flags += [word for folder in include_folders(toolchain) for word in ("-isystem", folder)]
    if line.has("-use_fast_math") and toolchain.version.release < FAST_MATH_UNTIL:
        flags.append("-DHIP_FAST_MATH")
    if language != "c" and _wants_hcc_compatibility(toolchain):
        flags += _HCC_COMPATIBILITY
    if language.startswith("hip"):
        flags += inlining_flags(line, toolchain) + _device_library_flags(line, toolchain)
    return flags


def _wants_hcc_compatibility(toolchain: Toolchain) -> bool:
    value = environment.text("HIP_CLANG_HCC_COMPAT_MODE")
    return value not in (None, "0") if toolchain.version.release < CXX_HIPCC_SINCE else value == "1"


def inlining_flags(line: CommandLine, toolchain: Toolchain) -> list[str]:
    by_default = not line.clang and toolchain.version.release < _INLINE_ALL_UNTIL
    inline = line.is_on("--hipcc-no-func-supp", "--hipcc-func-supp", by_default) and line.value("-O") != "0"
    return list(_INLINE_ALL) if inline else []


def link_flags(line: CommandLine, toolchain: Toolchain) -> tuple[list[str], list[str]]:
    """What goes before the user's arguments, and what after."""
    if line.clang:  # which adds the runtime itself
        is_hip = (line.compiles_hip or line.has("--hip-link")) and not line.has("-r", "--emit-static-lib")
        return [], ["--hip-link"] if is_hip and not line.links_device_only else []
    before = optimisation_flags(line)
    after = []
    if not line.has("-r", "-no-hip-rt", "--emit-static-lib", "--cuda-device-only"):
        folder = toolchain.runtime_folder
        if folder is None and not line.has("-L") and not environment.text("LIBRARY_PATH"):
            raise missing_runtime(toolchain)
        if folder and not is_system_folder(folder):
            before.append(f"-L{folder}")
            # Otherwise the program would start with another runtime than the one that it was verified for.
            if not line.has("-fno-rtlib-add-rpath", "-static"):
                after += ["-Xlinker", "-rpath", "-Xlinker", folder]
        after.append(runtime_option(toolchain))
        if line.is_on("-use-staticlib", "-use-sharedlib") and toolchain.version.release < _SYSTEM_LIBRARIES_UNTIL:
            after += ["-lhsa-runtime64", "-ldl", "-lnuma"]
    if line.has("-r", "--emit-static-lib"):
        return before, after
    if toolchain.wrong_runtime:  # hipcc searches it, whatever it holds
        before.append(f"-L{toolchain.wrong_runtime.value}")
    if toolchain.version.release < _SYSTEM_LIBRARIES_UNTIL:
        after += ["-lpthread", "-lm", "-lrt"]
        if builtins := toolchain.builtins_library:
            after += ["-Xlinker", builtins]
    elif toolchain.version.release < _COMPILER_RT_UNTIL and toolchain.builtins_library:
        before += if_needed(["--rtlib=compiler-rt", "-unwindlib=libgcc"])
    return before, after


def hip_link_flags(line: CommandLine, toolchain: Toolchain) -> list[str]:
    """Clang has runtimes that it gives only to a HIP program, such as the one for ROCm's profiles."""
    if line.clang or line.has("-r") or toolchain.version.release < _PLAIN_LINK_UNTIL:
        return []
    return if_needed(["--hip-link"])


def runtime_option(toolchain: Toolchain) -> str:
    """Where there is no `libamdhip64.so`, `-lamdhip64` would fail, or take the system's."""
    name = os.path.basename(toolchain.runtime_library or "")
    return f"-l:{name}" if ".so." in name else "-lamdhip64"


def include_folders(toolchain: Toolchain) -> list[str]:
    folders = []
    if toolchain.version.release < _EXTRA_INCLUDES_UNTIL:
        # These headers reach for <include/cuda_wrappers/...> in clang's own folder.
        folders += [toolchain.resource_folder or "", f"{toolchain.hsa_path or toolchain.rocm_path + '/hsa'}/include"]
    folders.append(f"{toolchain.hip_path}/include")
    # /usr/include behind -isystem would come before the C++ library's headers, and break their #include_next.
    return [folder for folder in folders if os.path.isdir(folder) and not _is_system_include(folder)]


def _is_system_include(folder: str) -> bool:
    return os.path.realpath(folder) == "/usr/include"


def _device_library_flags(line: CommandLine, toolchain: Toolchain) -> list[str]:
    if line.has(*_NO_DEVICE_LIBRARIES, *_DEVICE_LIBRARY_FLAGS):
        return []
    is_missing = toolchain.wrong_device_libraries or not toolchain.device_libraries
    if is_missing and not line.has("--cuda-host-only", "-E", "-M", "-MM"):
        raise missing_device_libraries(toolchain)
    return [f"--rocm-device-lib-path={folder}" for folder in toolchain.device_libraries]
