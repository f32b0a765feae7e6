"""Defines the options by which subcommands are told of targets and GPUs."""

import argparse
from collections.abc import Callable, Collection, Sequence

from hipcc_py.bundler.base.errors import TargetError, printable, reading
from hipcc_py.bundler.gpu import rocminfo
from hipcc_py.bundler.gpu.families import expand_family
from hipcc_py.bundler.gpu.targets import TargetId, parse_gpu, parse_target, target_order
from hipcc_py.console.errors import UsageError
from hipcc_py.console.streams import read_start

from .wording import some_of

ANY_FILE = "a program, library, object, archive, bundle, package or folder"


def add_target_option(parser: argparse.ArgumentParser) -> None:
    text = "only this target; gfx90a stands for gfx90a:xnack- too (repeat it, or use commas)"
    parser.add_argument("--target", action="append", default=[], metavar="ID", help=text)


def add_gpu_options(parser: argparse.ArgumentParser, meaning: str) -> None:
    add = parser.add_argument
    add("--gpu", action="append", default=[], metavar="ID", help=meaning)
    add("--rocminfo", action="append", default=[], metavar="FILE", help="take GPUs from rocminfo's output; - is stdin")


def named_gpus(options: argparse.Namespace) -> list[TargetId]:
    gpus = list(map(parse_gpu, split_lists(options.gpu)))
    for path in options.rocminfo:
        with reading(path):
            gpus += rocminfo.read_gpus(read_start(path, rocminfo.MAX_SIZE + 1))
    return list(dict.fromkeys(gpus))


def split_lists(values: Sequence[str], expands: bool = True) -> list[str]:
    """Each name in these lists, with a family's GPUs in its place."""
    items = [item for value in values for item in value.replace(";", ",").split(",") if item.strip()] or values
    return [name for item in items for name in expand_family(item)] if expands else list(items)


def target_filter(values: Sequence[str]) -> Callable[[str], bool]:
    """Whether a target, as the library spells it, is among those named. With none named, all are."""
    wanted = [parse_target(text.strip()) for text in split_lists(values)]

    def is_wanted(label: str) -> bool:
        try:
            return not wanted or any(_overlap(each, parse_target(label)) for each in wanted)
        except TargetError:
            return False

    return is_wanted


def require_match(paths: Sequence[str], named: Sequence[str], present: Collection[str]) -> None:
    """Naming only targets that are not there is a mistake, and must not pass for an empty result."""
    if named and not any(map(target_filter(named), present)):
        others = f"there is code for {', '.join(sorted(present, key=target_order))}" if present else "nor for any other"
        raise UsageError(printable(f"{some_of(paths, 3)}: no code for {', '.join(named)}; {others}"))


def _overlap(first: TargetId, second: TargetId) -> bool:
    return not set(first.refinements()).isdisjoint(second.refinements())
