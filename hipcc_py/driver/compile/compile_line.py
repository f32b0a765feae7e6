"""Makes the clang command for one source of a call, with the defaults of its language."""

import os
from collections.abc import Sequence

from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.driver.options import defaults, host_flags
from hipcc_py.driver.options.command_line import CommandLine, DriverArgument
from hipcc_py.driver.options.table import Role
from hipcc_py.driver.plan.session import Session
from hipcc_py.toolchain.clang_traits import ClangTraits

from .cuid import cuid_flags
from .saved_temps import temps_folder


def compile_command(source: DriverArgument | None, session: Session, targets: Sequence[TargetId]) -> list[str]:
    line = session.line
    language = source.language or "" if source else ""
    command = [*session.clang, *defaults.if_needed(defaults.compile_flags(language, line, session.toolchain))]
    if language.startswith("hip") or not source or line.has("-fopenmp-targets="):
        named = targets if language.startswith("hip") else session.targets.by_flag
        command += [f"--offload-arch={target}" for target in named]
    if source and language.startswith("hip"):
        command += defaults.if_needed(cuid_flags(source, line, session.toolchain.traits))
    for argument in line.arguments:
        if argument is source:
            command += ["-x", language, *argument.words]
        elif _is_forwarded(argument, language, line):
            if argument.role is Role.INPUT and "-x" in command:
                command += ["-x", "none"]
            command += _words_for(language, argument, session)
    if line.has("--cuda-device-only") and line.has("-MF"):
        command.append("-Qunused-arguments")  # clang 22 would warn of the -MF that `depfiles` honours
    traits = session.toolchain.traits
    if language == "hip-cpp-output" and traits.defaults_to_new_driver and traits.has_both_drivers:
        command.append("--no-offload-new-driver")  # only the classic driver unbundles preprocessed text
    return command + (_flags_before_link(line, traits) if line.links else [])


def classic_driver_flags(traits: ClangTraits) -> list[str]:
    """Keep a clang whose default is the classic driver to that, whatever its configuration files say."""
    return ["--no-offload-new-driver"] if traits.has_both_drivers and not traits.defaults_to_new_driver else []


def _words_for(language: str, argument: DriverArgument, session: Session) -> Sequence[str]:
    line = session.line
    if not language.startswith("hip"):
        return argument.words
    if line.is_on("--cuda-device-only", "--cuda-host-only"):
        return host_flags.for_device(argument, line, session.toolchain)
    return host_flags.for_both_sides(argument, line, session.toolchain)


def _is_forwarded(argument: DriverArgument, language: str, line: CommandLine) -> bool:
    if argument.is_source or argument.role in (Role.OURS, Role.TARGET, Role.NO_TARGET):
        return False
    if line.links and argument.role in (Role.INPUT, Role.LINKER_INPUT, Role.OUTPUT):
        return False
    if argument.name == "-std=" and ("++" in argument.value) == (language == "c"):
        # A standard for the other language, in a call that mixes C and C++.
        return len({source.language == "c" for source in line.sources}) == 1
    return not (line.links and argument.name in ("--emit-static-lib", "--hip-link"))


def _flags_before_link(line: CommandLine, traits: ClangTraits) -> list[str]:
    """Turn a call that compiles and links into its first half."""
    flags = ["-c", "-Qunused-arguments"]
    if line.links_device_only:  # all targets' bitcode in one file
        flags += ["--gpu-bundle-output", *classic_driver_flags(traits)]
    if traits.has_dumpdir and not line.has("-dumpdir"):
        flags += ["-dumpdir", f"{line.value('-o') or 'a'}-"]
    if folder := temps_folder(line):  # clang puts them beside the output, which goes to scratch in the end
        flags += ["-o", os.path.join(folder, "object.o")]
    if line.has("-fstack-usage") and (output := line.value("-o")):
        flags += ["-Xclang", "-stack-usage-file", "-Xclang", os.path.splitext(output)[0] + ".su"]
    if line.has("-MD", "-MMD") and (output := line.value("-o")):
        if not line.has("-MF"):
            flags += ["-MF", os.path.splitext(output)[0] + ".d"]
        if not line.has("-MT", "-MQ"):
            flags += ["-MQ", output]
    return flags
