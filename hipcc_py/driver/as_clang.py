"""Makes the command of a prefix's `hippy++`, which stands where CMake expects a plain clang++.

The toolchain is the one that hipcc would use, as it is for the prefix's CMake packages. The defaults are clang's.
"""

from hipcc_py.toolchain.discovery import find_toolchain

from .options import defaults
from .options.command_line import CommandLine


def clang_call(words: list[str]) -> list[str]:
    if words and words[0].startswith("-cc1"):
        return [find_toolchain().clang, *words]
    line = CommandLine(words, clang="clang++")
    toolchain = find_toolchain(line.value("--hip-path="), line.value("--rocm-path="))
    before, after = defaults.flags_for_tools(toolchain), []
    if line.has("--rocm-device-lib-path=", "--hip-device-lib-path="):  # clang would look in ours first
        before = defaults.flags_for_tools(toolchain._replace(device_libraries=()))
    if _links_for_host(line):
        # Clang looks for the runtime in AMD's layout alone, and records no path to it.
        hipcc_line = CommandLine(words)
        folders, libraries = defaults.link_flags(hipcc_line, toolchain)
        before += [flag for flag in folders if flag not in defaults.optimisation_flags(hipcc_line)]
        after = defaults.if_needed(["--hip-link", "-no-hip-rt", *libraries])
    return [*defaults.clang_command(toolchain), *defaults.if_needed(before), *words, *after]


def _links_for_host(line: CommandLine) -> bool:
    """Any such link is ours. CMake says --hip-link only for a target with HIP sources, and not for its libraries'."""
    triple = line.last("-target", "--target=")
    return line.links and not line.links_device_only and (triple is None or "-linux" in triple.value)
