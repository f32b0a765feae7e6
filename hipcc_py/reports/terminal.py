"""Shows reports on a terminal, in colour. Rich takes 60 ms to import, so a pipe does without this."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from .cells import Cell, Styled, encodable


class Terminal:
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False)
        self.width = self._console.width

    def line(self, cells: Sequence[Cell]) -> None:
        text = _styled(*cells)
        text.rstrip()
        self._console.print(text, soft_wrap=True)


def _styled(*cells: Cell) -> Text:
    text = Text()
    for cell in cells:
        main, style, aside = Styled(cell, "") if isinstance(cell, str) else cell
        text.append(encodable(main), style).append(encodable(aside), "dim")
    return text
