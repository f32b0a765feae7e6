"""A progress bar on the terminal, for work that turns out to be long."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hipcc_py.messages import STDERR

if TYPE_CHECKING:
    from rich.progress import Progress

_PATIENCE_SECONDS = 1.5


@contextmanager
def progress(title: str, total: int) -> Iterator[Callable[[], None]]:
    """Yield a function to call whenever one of `total` things is done, from any thread."""
    if not os.isatty(STDERR) or os.environ.get("TERM", "dumb") == "dumb":
        yield lambda: None
        return
    done: list[None] = []
    finished = threading.Event()

    def show() -> None:
        if not finished.wait(_PATIENCE_SECONDS):
            with _bar() as bar:
                task = bar.add_task(title, total=total, completed=len(done))
                while not finished.wait(0.2):
                    bar.update(task, completed=len(done), refresh=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield lambda: done.append(None)
    finally:
        finished.set()
        thread.join()


def _bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    return Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False)
