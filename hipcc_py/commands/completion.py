"""Print the script that makes a shell complete hipcc-py's subcommands and their options."""

import argparse
from importlib import import_module

import shtab

from . import SUBCOMMANDS

_EXAMPLES = """examples:
  hipcc-py completion bash > ~/.local/share/bash-completion/completions/hipcc-py
  hipcc-py completion zsh > ~/.zfunc/_hipcc-py    # a folder in $fpath
"""


def parser() -> argparse.ArgumentParser:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser("hipcc-py completion", None, __doc__, _EXAMPLES, formatter_class=formatter)
    parser.add_argument("shell", choices=shtab.SUPPORTED_SHELLS)
    return parser


def main(arguments: list[str]) -> int:
    shell = parser().parse_args(arguments).shell
    script = shtab.complete(_whole_command(), shell)
    # Where there is nothing else to offer, as for the compiler's own arguments, bash offers files.
    print(script + ("\ncomplete -o default -F _shtab_hipcc_py hipcc-py" if shell == "bash" else ""))
    return 0


def _whole_command() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(prog="hipcc-py")
    subcommands = whole.add_subparsers()
    for name in SUBCOMMANDS:
        own = import_module(f"{__package__}.{name}").parser()
        for action in own._actions:
            if action.nargs != 0 and not action.choices:
                action.complete = shtab.FILE
        subcommands.add_parser(name, parents=[own], add_help=False, help=own.description.partition("\n")[0])
    subcommands.add_parser("launch", help="Run a compiler, and take over its HIP work.")
    return whole
