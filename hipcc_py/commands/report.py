"""Writing reports to standard output: plain in a pipe, and fitted and coloured on a terminal."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

if TYPE_CHECKING:
    from rich.console import Console

SCHEMA_VERSION = 1

_Item = TypeVar("_Item")
_MAX_FITTED_ROWS = 1000  # rich lays out about that many a second


class Styled(NamedTuple):
    text: str
    style: str  # as rich names them
    aside: str = ""  # follows the text, dimmed


Cell = str | Styled


class Column(NamedTuple):
    title: str
    numeric: bool = False
    wraps: bool = False  # whether it gives way when the terminal is too narrow


def on_terminal() -> bool:
    return sys.stdout.isatty()


def width() -> int:
    return _console().width if on_terminal() else 100


@cache
def _console() -> "Console":
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False)


def _text(cell: Cell) -> str:
    return cell if isinstance(cell, str) else cell.text + cell.aside


def _encodable(text: str) -> str:
    encoding = sys.stdout.encoding
    return text if text.isascii() else text.encode(encoding, "backslashreplace").decode(encoding)


def _rich(*cells: Cell) -> Any:
    from rich.text import Text

    text = Text()
    for cell in cells:
        main, style, aside = Styled(cell, "") if isinstance(cell, str) else cell
        text.append(_encodable(main), style).append(_encodable(aside), "dim")
    return text


def line(*cells: Cell) -> None:
    if on_terminal():
        _console().print(_rich(*cells), soft_wrap=True)
    else:
        print(_encodable("".join(map(_text, cells))))


def table(columns: Sequence[Column], rows: Sequence[Sequence[Cell]]) -> None:
    """An indented table. It has no heading if no column has a title."""
    heading = [[Styled(column.title, "bold") for column in columns]] if any(each.title for each in columns) else []
    rows = [*heading, *rows]
    widths = [max(len(_text(row[number])) for row in rows) for number in range(len(columns))]
    if on_terminal() and len(rows) <= _MAX_FITTED_ROWS:
        _fitted_table(columns, rows, widths)
        return
    for row in rows:
        texts = zip(columns, map(_text, row), widths, strict=True)
        padded = (text.rjust(size) if column.numeric else text.ljust(size) for column, text, size in texts)
        print(_encodable(f"  {'  '.join(padded)}".rstrip()))


def _fitted_table(columns: Sequence[Column], rows: Sequence[Sequence[Cell]], widths: Sequence[int]) -> None:
    from rich.padding import Padding
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    for column, size in zip(columns, widths, strict=True):
        least = None if column.wraps else size
        grid.add_column(
            justify="right" if column.numeric else "left", overflow="fold", no_wrap=not column.wraps, min_width=least
        )
    for row in rows:
        grid.add_row(*map(_rich, row))
    _console().print(Padding(grid, (0, 0, 0, 2), expand=False))


def bar(fraction: float, length: int) -> Styled:
    eighths = max(1, round(8 * length * fraction)) if fraction else 0
    if sys.stdout.encoding.lower().startswith("utf"):
        return Styled("█" * (eighths // 8) + " ▏▎▍▌▋▊▉"[eighths % 8].strip(), "cyan")
    return Styled("#" * -(-eighths // 8), "cyan")


def size(count: int) -> str:
    """A number of bytes, in decimal units."""
    value = float(count)
    for unit in ("B", "kB", "MB", "GB"):
        if value < 999.95 or unit == "GB":
            break
        value /= 1000
    return f"{count} B" if unit == "B" else f"{value:.1f} {unit}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[str], limit: int) -> str:
    """A list for people, cut short if it is long."""
    if len(names) <= limit + 1:
        return ", ".join(names)
    return f"{', '.join(names[:limit])} and {len(names) - limit} more"


def print_json(command: str, **fields: object) -> None:
    """The library's records become objects with the same field names."""
    import json

    document = {"schema": f"hipcc-py/{command}", "schema_version": SCHEMA_VERSION, **fields}
    sys.stdout.writelines(json.JSONEncoder(indent=1).iterencode(_plain(document)))
    print()


def _plain(value: object) -> object:
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, list | tuple) else value


@contextmanager
def progress(items: Iterable[_Item], description: str) -> Iterator[Iterable[_Item]]:
    """The same items, counted on standard error while they last, if that is a terminal."""
    if not os.isatty(2):
        yield items
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TextColumn

    columns = SpinnerColumn(), TextColumn("{task.description}: {task.completed}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as display:
        yield display.track(items, description=description)
