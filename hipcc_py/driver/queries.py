"""Answers the calls that print facts and build nothing."""

import os
import shlex

from hipcc_py.bundler.base.errors import printable
from hipcc_py.cache.own_version import VERSION
from hipcc_py.console import environment, signals
from hipcc_py.console.errors import ToolchainError, UsageError
from hipcc_py.console.messages import STDOUT, warn, write
from hipcc_py.toolchain.discovery import missing_runtime
from hipcc_py.toolchain.installation import CXX_HIPCC_SINCE, Toolchain
from hipcc_py.toolchain.variables import is_unknown_platform

from .options import defaults
from .options.command_line import CommandLine
from .options.settings import VERBOSE_ARGUMENTS, VERBOSE_PATHS, verbosity
from .options.table import OPTIONS, Role


def warn_of_unknown_options(line: CommandLine) -> None:
    for argument in line.with_role(Role.UNKNOWN):
        if f"{argument.name}=" in OPTIONS:
            raise UsageError(f"{argument.name} takes its value after an equals sign, as in {argument.name}=VALUE")
        ours = ", ".join(name for name in OPTIONS if name.startswith("--hipcc"))
        warn(f"ignoring the unknown option {printable(argument.name)}; those that start with --hipcc are: {ours}")


def warn_of_wrong_variables(line: CommandLine, toolchain: Toolchain) -> None:
    """Those with which hipcc would go on."""
    if is_unknown_platform():
        error = environment.wrong("HIP_PLATFORM", "is neither amd nor nvidia")
        if toolchain.version.release < CXX_HIPCC_SINCE:
            raise error
        warn(f"building for AMD, though {error}")
    if line.links and toolchain.wrong_runtime and toolchain.runtime_folder:
        warn(f"using the runtime in {printable(toolchain.runtime_folder)}, as {missing_runtime(toolchain)}")


def print_settings(words: list[str], line: CommandLine, toolchain: Toolchain) -> None:
    """What `HIPCC_VERBOSE` asks for, apart from the commands."""
    if verbosity(line) & VERBOSE_PATHS:
        settings = {
            "HIP_PATH": toolchain.hip_path,
            "HIP_PLATFORM": "amd",
            "HIP_COMPILER": "clang",
            "HIP_RUNTIME": "rocclr",
            "ROCM_PATH": toolchain.rocm_path,
            "HIP_CLANG_PATH": os.path.dirname(toolchain.clang),
            "HIP_INCLUDE_PATH": f"{toolchain.hip_path}/include",
            "HIP_LIB_PATH": toolchain.runtime_folder or "",
            "DEVICE_LIB_PATH": os.pathsep.join(toolchain.device_libraries),
            "BUILTINS_LIBRARY": toolchain.builtins_library or "",
            "CLANG_TOOL_FLAGS": shlex.join(defaults.flags_for_tools(toolchain)),
        }
        write(STDOUT, "".join(f"{name}={value}\n" for name, value in settings.items()))
    if verbosity(line) & VERBOSE_ARGUMENTS:
        write(STDOUT, f"hipcc-args: {shlex.join(words)}\n")


def answer_hipcc_query(line: CommandLine, toolchain: Toolchain) -> bool:
    """Answer hipcc's own questions. False if there is none, or if clang has yet to add its part."""
    if line.has("--short-version"):
        write(STDOUT, f"{toolchain.version}\n")
    elif line.has("--version"):
        write(STDOUT, f"HIP version: {toolchain.version}\n")
    locating = defaults.locating_flags(toolchain)
    if line.has("--cxxflags"):
        flags = [*defaults.compile_flags("c++", line, toolchain), *environment.words("HIPCC_COMPILE_FLAGS_APPEND")]
        write(STDOUT, f"{shlex.join([*locating, *flags])}\n")
    if line.has("--ldflags"):
        before, after = defaults.link_flags(line, toolchain)
        write(STDOUT, f"{shlex.join([*locating, *before, *environment.words('HIPCC_LINK_FLAGS_APPEND'), *after])}\n")
    return line.has("--short-version", "--cxxflags", "--ldflags")


def is_for_clang(line: CommandLine) -> bool:
    """Whether clang would print something and stop, whatever the inputs."""
    prefixes = ("-print-", "--print-", "-dumpversion", "-dumpmachine", "--help", "-help", "--version", "-ccc-print-")
    return not line.has_inputs or any(argument.name.startswith(prefixes) for argument in line.arguments)


def leave_to_clang(line: CommandLine, toolchain: Toolchain) -> int:
    """Our version comes last, as builds take the first number that they see for HIP's or clang's."""
    command = [*defaults.clang_command(toolchain), *defaults.locating_flags(toolchain), "-Qunused-arguments"]
    for argument in line.arguments:
        if argument.role is Role.TARGET:
            command.append(f"--offload-arch={argument.value}")
        elif argument.role is Role.INPUT:
            command += ["-x", argument.language or "none", *argument.words]
        elif argument.role is not Role.OURS or argument.name == "-###":
            command += argument.words
    try:
        if not line.has("--version"):
            signals.become(command)
        status = os.waitpid(os.posix_spawnp(command[0], command, os.environ), 0)[1]
    except OSError as error:
        cure = "set HIP_CLANG_PATH to a working clang"
        raise ToolchainError(f"cannot run {printable(command[0])}: {error.strerror}; {cure}") from None
    write(STDOUT, f"hipcc-py {VERSION}\n")
    return 1 if status else 0
