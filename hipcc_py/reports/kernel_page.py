"""Shows one kernel or device function in full: a summary that fits on a screen, and then its instructions."""

import os
import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.code_object.instruction_counts import InstructionCounts
from hipcc_py.bundler.report.kernel_details import Argument, KernelDetails

from . import report
from .cells import Column, Styled, encodable
from .kernel_names import fitted_names
from .wording import counted

_CLASSES = ("Total", "Vector", "Scalar", "Matrix", "Memory", "LDS", "Scratch", "Atomics", "Waits", "Branches", "Other")
_MOST_NAMES = 5
_INDENT = 16  # of a row's value

_Rows = Iterator[tuple[str, str]]


def print_kernel(details: KernelDetails, hidden_arguments: bool) -> None:
    kernel = details.kernel
    where = f"  {printable(kernel.target)}, in {printable(kernel.file)}"
    report.line(Styled(fitted_names([kernel.name], used=len(where))[kernel.name], "bold"), where)
    report.table([Column(""), Column("", wraps=True)], [*_resources(details), *_calls(details)])
    for advice in details.advice:
        report.line()
        for text in textwrap.wrap(advice.text, report.width() - 2, break_on_hyphens=False):
            report.line("  ", Styled(text, "yellow"))
    if details.counts:
        _print_counts(details.counts, details.callee_counts)
    _print_arguments([each for each in details.arguments if hidden_arguments or not each.kind.startswith("hidden_")])
    print("".join(f"\n{encodable(each)}" for each in details.instructions))


def _resources(details: KernelDetails) -> _Rows:
    kernel = details.kernel
    symbol, room = printable(kernel.mangled), report.width() - _INDENT
    yield "Symbol", f"{symbol[: room - 3]}..." if report.on_terminal() and len(symbol) > room else symbol
    if kernel.source_file:
        yield "Source", f"{printable(os.path.normpath(kernel.source_file))}:{kernel.source_line}"
    if kernel.size is not None:
        yield "Code", f"{kernel.size} bytes" + ("" if details.is_kernel else ", of a device function")
    if kernel.vgprs is not None:
        spills = f"{kernel.vgpr_spills or 0} vector and {kernel.sgpr_spills or 0} scalar spilled"
        scratch = f"{kernel.scratch}{' or more' if kernel.dynamic_stack else ''} of scratch per work-item"
        yield "Registers", f"{kernel.vgprs} VGPRs, {kernel.agprs or 0} AGPRs, {kernel.sgprs} SGPRs; {spills}"
        yield "Memory", f"{kernel.lds} bytes of LDS per workgroup, {scratch}"
        yield "Workgroup", f"up to {kernel.max_workgroup_size} work-items, in wavefronts of {kernel.wavefront_size}"
    if details.limited_by:
        others = (f"{each} {n}" for each, n in details.occupancy_bounds.items() if each not in details.limited_by)
        yield "Occupancy", f"{kernel.occupancy} per SIMD, limited by {' and '.join(details.limited_by)}"
        yield "Others allow", ", ".join(others)


def _calls(details: KernelDetails) -> _Rows:
    yield from _name_rows("Calls", details.calls)
    yield from _name_rows("Also reaches", details.reaches)
    yield from _name_rows("Reached by", details.reached_by)
    own, callees = details.counts or InstructionCounts(), details.callee_counts or InstructionCounts()
    if own.indirect_calls or callees.indirect_calls:
        yield "Pointers", _here_and_there(own.indirect_calls, callees.indirect_calls, "indirect call")
    if own.compare_and_swap_loops or callees.compare_and_swap_loops:
        loops = own.compare_and_swap_loops, callees.compare_and_swap_loops
        yield "Retries", _here_and_there(*loops, "compare-and-swap loop")
    if details.needs_hostcall:
        yield "Hostcall", "needed: it may reach printf, assert or malloc"


def _name_rows(title: str, names: Sequence[str]) -> _Rows:
    shown = list(fitted_names(names, used=_INDENT).values())
    if len(shown) > _MOST_NAMES:
        shown[_MOST_NAMES - 1 :] = [f"and {len(names) - _MOST_NAMES + 1} more, which --json lists"]
    for number, name in enumerate(shown):
        yield "" if number else title, name


def _here_and_there(own: int, in_callees: int, noun: str) -> str:
    text = counted(own + in_callees, noun)
    if in_callees:
        text += f", {in_callees} of them in callees" if own else ", in callees"
    return text


def _print_counts(own: InstructionCounts, callees: InstructionCounts | None) -> None:
    rows = {"Own": own, "Callees": callees} if callees else {"Own": own}
    titles = _CLASSES if any(each.other for each in rows.values()) else _CLASSES[:-1]
    cells = [[name, *(str(getattr(counts, title.lower())) for title in titles)] for name, counts in rows.items()]
    report.line()
    columns = [Column("Instructions"), *(Column(title, numeric=True) for title in titles)]
    if report.width() >= sum(len(each.title) + 2 for each in columns):
        report.table(columns, cells)
        return
    sentences = []
    for name, total, *numbers in cells:
        parts = (f"{number} {title}" for number, title in zip(numbers, titles[1:], strict=True) if number != "0")
        sentences.append([columns[0].title if name == "Own" else name, f"{total}: {', '.join(parts)}"])
    report.table([Column(""), Column("", wraps=True)], sentences)


def _print_arguments(arguments: Sequence[Argument]) -> None:
    """Neighbours that differ only in their offsets share a row."""
    rows = []
    for _, group in groupby(arguments, key=lambda each: (each.size, each.kind, each.name)):
        first, *rest = group
        kind = f"{first.kind} x {len(rest) + 1}" if rest else first.kind
        rows.append([str(first.offset), str(first.size), printable(kind), printable(first.name)])
    if rows:
        report.line()
        name = "Name" if any(each.name for each in arguments) else ""
        report.table([Column("Offset", numeric=True), Column("Size", numeric=True), Column("Kind"), Column(name)], rows)
