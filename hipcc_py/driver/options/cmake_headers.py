"""Makes CMake's `target_precompile_headers` work for HIP.

CMake precompiles a header once, for the host, and every device pass refuses the result. It also names the header
itself. So we drop its file, and each pass reads the header, or a precompiled header of its own.
"""

import os
from itertools import pairwise

from .command_line import CommandLine

HEADER = "cmake_pch.hxx"


def precompiles_for_hip(line: CommandLine) -> bool:
    """Whether this is the call that makes CMake's file, for a target whose sources are HIP."""
    is_hip = "hip" in line.named_languages or (line.cxx_is_hip and "c++-header" in line.named_languages)
    return is_hip and "-emit-pch" in line.values("-Xclang") and named_header(line) is not None


def named_header(line: CommandLine) -> str | None:
    pairs = pairwise(line.values("-Xclang"))
    return next((path for option, path in pairs if option == "-include" and os.path.basename(path) == HEADER), None)


def for_every_pass(line: CommandLine) -> CommandLine:
    if precompiles_for_hip(line):  # the header may hold kernels
        return line.with_words(["--cuda-host-only", *("hip" if word == "c++-header" else word for word in line.words)])
    if line.compiles_hip and named_header(line) and "-include-pch" in line.values("-Xclang"):
        at = line.words.index("-include-pch")
        return line.with_words([*line.words[: at - 1], *line.words[at + 3 :]])
    return line
