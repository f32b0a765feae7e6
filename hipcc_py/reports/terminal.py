"""Shows reports on a terminal, fitted and coloured. Rich takes 60 ms to import, so a pipe does without this."""

from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from .cells import Cell, Column, Styled, encodable


class Terminal:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        self.width = self._console.width

    def line(self, cells: Sequence[Cell]) -> None:
        text = _styled(*cells)
        text.rstrip()
        self._console.print(text, soft_wrap=True)

    def wrapped_table(self, columns: Sequence[Column], rows: Sequence[Sequence[Cell]]) -> None:
        grid = Table.grid(padding=(0, 2))
        for column in columns[:-1]:
            grid.add_column(justify="right" if column.numeric else "left", no_wrap=True)
        grid.add_column(overflow="fold")
        for row in rows:
            grid.add_row(*map(_styled, row))
        self._console.print(Padding(grid, (0, 0, 0, 2), expand=False))


def _styled(*cells: Cell) -> Text:
    text = Text()
    for cell in cells:
        main, style, aside = Styled(cell, "") if isinstance(cell, str) else cell
        text.append(encodable(main), style).append(encodable(aside), "dim")
    return text
