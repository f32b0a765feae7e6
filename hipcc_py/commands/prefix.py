"""Lay out a folder that looks like ROCm to a build, with hipcc-py as its hipcc, and print its path."""

import argparse
import hashlib
import os
import sys
from importlib.metadata import distributions
from pathlib import Path

from hipcc_py.buildsystems.prefix_plan import plan_prefix, remembered_variables
from hipcc_py.buildsystems.prefix_writer import write_prefix
from hipcc_py.console import environment, messages
from hipcc_py.console.errors import ToolchainError, UsageError
from hipcc_py.toolchain.discovery import find_toolchain
from hipcc_py.toolchain.installation import Toolchain
from hipcc_py.toolchain.prefix_marker import StalePrefix

_COMMAND = "hipcc-py"
_EXAMPLES = """examples:
  HIP_PATH=$(hipcc-py prefix) make
  cmake -B build --toolchain "$(hipcc-py prefix)/share/hipcc-py/toolchain.cmake"
"""


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "hipcc-py prefix", description=__doc__, epilog=_EXAMPLES, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", nargs="?", metavar="DIR", help="default: one for each toolchain, in ~/.local/share")
    return parser


def main(arguments: list[str]) -> int:
    folder = parser().parse_args(arguments).folder
    if folder == "":
        raise UsageError("the prefix's name is empty; name a folder, or leave the argument out")
    toolchain, command = _toolchain(), _own_command()
    prefix = Path(os.path.abspath(folder or _default_folder(toolchain, command)))
    write_prefix(prefix, plan_prefix(toolchain, command))
    messages.write(messages.STDOUT, f"{prefix}\n")
    return 0


def _toolchain() -> Toolchain:
    try:
        return find_toolchain()
    except StalePrefix:  # the variables still name the prefix that is to be mended
        return find_toolchain(follow_prefix=False)


def _own_command() -> str:
    """The installed command, which outlasts upgrades of hipcc-py and of Python."""
    if os.path.basename(sys.argv[0]) == _COMMAND:
        return os.path.abspath(sys.argv[0])
    for distribution in distributions(name=_COMMAND):
        for file in distribution.files or ():
            if file.name == _COMMAND and os.path.isfile(path := os.path.abspath(file.locate())):
                return path
    raise ToolchainError("a prefix runs the hipcc-py command, which is not installed; install it with pip")


def _default_folder(toolchain: Toolchain, command: str) -> str:
    """Build trees refer to it, so it is data and not cache, and another toolchain or installation gets another."""
    data = environment.text("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    key = hashlib.sha256(ascii((command, remembered_variables(toolchain))).encode()).hexdigest()[:8]
    name = f"rocm-{toolchain.version.major}.{toolchain.version.minor}-{key}"
    # CMake refuses a HIP compiler with "hipcc" in its path.
    return os.path.join(data, "hippy", name)
