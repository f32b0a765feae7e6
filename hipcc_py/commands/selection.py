"""The options by which `inspect`, `diff` and `extract` narrow what they look at."""

import argparse
from collections.abc import Callable, Sequence

from hipcc_py.bundler.errors import TargetError
from hipcc_py.bundler.matching import SPIRV
from hipcc_py.bundler.targets import TargetId, parse_gpu, parse_target


def add_target_option(parser: argparse.ArgumentParser) -> None:
    text = "only this target; gfx90a stands for gfx90a:xnack- too (repeat it, or use commas)"
    parser.add_argument("--target", action="append", default=[], metavar="ID", help=text)


def split_lists(values: Sequence[str]) -> list[str]:
    return [item for value in values for item in value.replace(";", ",").split(",") if item.strip()] or list(values)


def target_filter(values: Sequence[str]) -> Callable[[str], bool]:
    """Whether a target, as the library spells it, is among those named. With none named, all are."""
    wanted = [SPIRV if text == str(SPIRV) else parse_gpu(text) for text in split_lists(values)]

    def is_wanted(label: str) -> bool:
        try:
            return not wanted or any(_overlap(each, parse_target(label)) for each in wanted)
        except TargetError:
            return False

    return is_wanted


def _overlap(first: TargetId, second: TargetId) -> bool:
    return not set(first.refinements()).isdisjoint(second.refinements())
