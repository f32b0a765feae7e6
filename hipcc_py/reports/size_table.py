"""Shows where the bytes of device code go."""

from collections import Counter
from collections.abc import Sequence

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.gpu.targets import target_order
from hipcc_py.bundler.report.sizes import KINDS, Sizes

from . import report
from .cells import Cell, Column, Styled
from .wording import byte_size

_BAR_LENGTH = 16


def print_sizes(path: str, sizes: Sequence[Sizes]) -> None:
    targets: dict[str, Counter[str]] = {}
    for each in sorted(sizes, key=lambda each: target_order(each.target)):
        targets.setdefault(each.target, Counter()).update({kind: getattr(each, kind) for kind in KINDS})
    total = sum(targets.values(), Counter[str]())
    report.line(Styled(f"{printable(path)}: ", "bold"), f"{byte_size(total.total())} of device code, uncompressed")
    _print_bars("Kind", {kind: [total[kind]] for kind in KINDS}, ["Size"])
    rows = {printable(name): [*(parts[kind] for kind in KINDS), parts.total()] for name, parts in targets.items()}
    _print_bars("Target", rows, [*map(str.capitalize, KINDS), "Total"])


def _print_bars(title: str, rows: dict[str, list[int]], titles: Sequence[str]) -> None:
    largest = max((row[-1] for row in rows.values()), default=0) or 1
    cells: list[list[Cell]] = [
        [name, *map(byte_size, row), report.bar(row[-1] / largest, _BAR_LENGTH)] for name, row in rows.items()
    ]
    report.line()
    report.table([Column(title), *(Column(each, numeric=True) for each in titles), Column("")], cells)
