"""Writes reports to standard output: plain in a pipe, and fitted and coloured on a terminal."""

import math
import sys
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from hipcc_py.console import messages
from hipcc_py.console.errors import StreamError

from .cells import Cell, Column, Styled, encodable

if TYPE_CHECKING:
    from .terminal import Terminal


_MAX_STYLED_ROWS = 2000  # rich takes about a second for that many
_LEAST_ROOM = 40


def on_terminal() -> bool:
    return sys.stdout.isatty()


def width() -> int:
    return _terminal().width if on_terminal() else 100


@cache
def _terminal() -> "Terminal":
    from .terminal import Terminal

    return Terminal()


def _text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell.text + cell.aside


def line(*cells: Cell) -> None:
    if on_terminal():
        _terminal().line(cells)
    else:
        _plain_line(*cells)


@contextmanager
def of_finished_work() -> Iterator[None]:
    """For a report on files that are in place by now. Failing to write it must not say that nothing was done."""
    try:
        yield
        sys.stdout.flush()
    except StreamError as error:
        messages.warn(f"the work is done, but its report is lost: {error}")


def severity(word: str) -> Styled:
    return Styled(f"{word}: ", {"error": "bold red", "warning": "bold magenta"}[word])


def _plain_line(*cells: Cell) -> None:
    print(encodable("".join(map(_text, cells)).rstrip()))


def table(columns: Sequence[Column], rows: Sequence[Sequence[Cell]]) -> None:
    """An indented table, with no heading if no column has a title."""
    heading = [[Styled(column.title, "bold") for column in columns]] if any(each.title for each in columns) else []
    widths = [max(len(_text(row[number])) for row in (*heading, *rows)) for number in range(len(columns))]
    room = width() - sum(size + 2 for size in widths[:-1]) - 2
    is_fitted = on_terminal() and columns[-1].wraps and widths[-1] > room
    show = line if len(rows) <= _MAX_STYLED_ROWS else _plain_line
    for number, row in enumerate((*heading, *rows), start=-len(heading)):
        if not is_fitted:
            show(*_padded(columns, row, widths))
        elif room >= _LEAST_ROOM or not heading:
            first, *rest = _wrapped(row[-1], room)
            show(*_padded(columns[:-1], row[:-1], widths), "  ", first)
            for each in rest:
                show(" " * (width() - room), each)
        else:  # too narrow to wrap in, so the last cell goes above the others
            if number >= 0 and _text(row[-1]):
                for each in _wrapped(row[-1], width() - 2):
                    show("  ", each)
            show(*_padded(columns[:-1], row[:-1], widths))


def _wrapped(cell: Cell, room: int) -> list[Cell]:
    text, style, aside = Styled(cell, "") if isinstance(cell, str) else cell
    lines: list[Cell] = []
    start = 0
    for each in textwrap.wrap(text + aside, max(room, 1), break_on_hyphens=False):
        start = (text + aside).find(each, start)
        own = max(0, len(text) - start)  # how much of the line comes before the aside
        lines.append(Styled(each[:own], style, each[own:]))
        start += len(each)
    return lines or [""]


def _padded(columns: Sequence[Column], row: Sequence[Cell], widths: Sequence[int]) -> list[Cell]:
    cells: list[Cell] = []
    for column, cell, size in zip(columns, row, widths, strict=False):
        padding = " " * (size - len(_text(cell)))
        cells += ("  ", padding, cell) if column.numeric else ("  ", cell, padding)
    return cells


def bar(fraction: float, length: int) -> Styled:
    eighths = max(1, round(8 * length * fraction)) if fraction else 0
    if sys.stdout.encoding.lower().startswith("utf"):
        return Styled("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip(), "cyan")
    return Styled("#" * math.ceil(eighths / 8), "cyan")
