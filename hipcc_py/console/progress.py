"""Progress on standard error, for work that turns out to be long: a bar on a terminal, or lines in a log."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from . import messages

PATIENCE_SECONDS = 1.0
SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_FRAMES = 0.2

_Item = TypeVar("_Item")


class Meter:
    """How far the work is. Any thread may move it, at no cost: another does the drawing."""

    def __init__(self, title: str, total: int | None) -> None:
        self.title, self.done, self.total = title, 0, total
        self._lock = threading.Lock()

    def __str__(self) -> str:
        return f"{100 * self.done // self.total}%" if self.total else f"{self.done:,} done"

    def advance(self) -> None:
        with self._lock:
            self.done += 1

    def move_to(self, title: str, done: int, total: int) -> None:
        """Within one stage it never moves back."""
        if title != self.title or not self.total or done * self.total >= self.done * total:
            self.title, self.done, self.total = title, done, total

    def counting(self, items: Iterable[_Item]) -> Iterator[_Item]:
        for item in items:
            yield item
            self.advance()


@contextmanager
def progress(title: str, total: int | None = None, in_logs: bool = False) -> Iterator[Meter]:
    meter, finished = Meter(title, total), threading.Event()
    if not (messages.on_terminal() or in_logs):
        yield meter
        return
    thread = threading.Thread(target=_draw if messages.on_terminal() else _log, args=(meter, finished), daemon=True)
    thread.start()
    try:
        yield meter
    finally:
        finished.set()
        thread.join()


def _log(meter: Meter, finished: threading.Event) -> None:
    while not finished.wait(SECONDS_BETWEEN_LINES):
        messages.note(f"{meter.title.lower()}: {meter}")


def _draw(meter: Meter, finished: threading.Event) -> None:
    if finished.wait(PATIENCE_SECONDS):
        return
    from rich import console, progress

    columns = (progress.TextColumn("{task.description}", markup=False), progress.BarColumn(), "{task.fields[amount]}")
    screen = console.Console(stderr=True)
    with progress.Progress(*columns, console=screen, transient=True, auto_refresh=False, redirect_stdout=False) as bar:
        task = bar.add_task(meter.title, total=meter.total, amount=str(meter))
        while not finished.is_set():
            bar.update(task, description=meter.title, completed=meter.done, total=meter.total, amount=str(meter))
            bar.refresh()
            finished.wait(_SECONDS_BETWEEN_FRAMES)
