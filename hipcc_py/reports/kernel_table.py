"""Shows the tables of `inspect --kernels`: one per target."""

import os
from collections.abc import Callable, Sequence
from itertools import groupby

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.report.kernels import Kernel
from hipcc_py.bundler.report.summary import FileSummary, by_target

from . import report
from .cells import Cell, Column, Styled
from .kernel_list import spills
from .kernel_names import fitted_names
from .overview import member_name, print_heading
from .wording import counted


def _number(value: int | None) -> str:
    return "-" if value is None else str(value)


def _spills(kernel: Kernel) -> Cell:
    if not spills(kernel):
        return _number(kernel.vgpr_spills)
    counts = (f"{count}{kind}" for count, kind in ((kernel.vgpr_spills, "v"), (kernel.sgpr_spills, "s")) if count)
    return Styled("+".join(counts), "red")


_MEASURES: dict[str, Callable[[Kernel], Cell]] = {
    "VGPR": lambda kernel: _number(kernel.vgprs),
    "AGPR": lambda kernel: _number(kernel.agprs or None),
    "SGPR": lambda kernel: _number(kernel.sgprs),
    "Spills": _spills,
    "LDS": lambda kernel: _number(kernel.lds),
    "Scratch": lambda kernel: _number(kernel.scratch) + ("+" if kernel.dynamic_stack else ""),
    "Occupancy": lambda kernel: _number(kernel.occupancy),
    "Size": lambda kernel: _number(kernel.size),
}


def print_kernels(path: str, files: Sequence[FileSummary], kernels: Sequence[Kernel]) -> None:
    print_heading(path, files)
    groups = {target: list(group) for target, group in groupby(kernels, key=lambda kernel: kernel.target)}
    for target in by_target(bundle for file in files for bundle in file.bundles):
        own = groups.get(target.target, [])
        total = target.kernel_count
        share = "" if len(own) == total else f"{len(own):,} of "
        amount = "its format lists no kernels" if total is None else share + counted(total, "kernel")
        report.line()
        report.line(Styled(printable(target.target), "bold cyan"), f": {amount}")
        if own:
            _print_table(path, own)


def _print_table(path: str, kernels: Sequence[Kernel]) -> None:
    measured = {title: list(map(measure, kernels)) for title, measure in _MEASURES.items()}
    measured = {title: cells for title, cells in measured.items() if set(cells) != {"-"}}
    columns = [*(Column(title, numeric=True) for title in measured), Column("Kernel", wraps=True)]
    short = fitted_names((kernel.name for kernel in kernels), used=sum(len(title) + 3 for title in measured))
    names = [Styled(short[kernel.name], "", _origin(path, kernel)) for kernel in kernels]
    report.table(columns, list(zip(*measured.values(), names, strict=True)))


def _origin(path: str, kernel: Kernel) -> str:
    """This follows the name in its cell, as a column after names of any length would be far off."""
    origins = [] if kernel.file == path else [f"in {member_name(path, kernel.file)}"]
    if kernel.source_file:
        origins.append(f"at {printable(os.path.basename(kernel.source_file))}:{kernel.source_line}")
    return f"  {' '.join(origins)}" if origins else ""
