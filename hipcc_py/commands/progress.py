"""Progress of work that is counted in bytes: a bar on a terminal, and a line now and then in a log."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from hipcc_py import messages
from hipcc_py.bundler.repair import Progress

if TYPE_CHECKING:
    import rich.progress

_LARGE = 16 << 20  # a smaller file is done before anyone wonders
_SECONDS_BETWEEN_LINES = 5


@contextmanager
def byte_progress() -> Iterator[Progress]:
    with ExitStack() as stack:
        yield _Bar(stack) if os.isatty(messages.STDERR) else _Lines()


class _Bar:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack
        self._display: rich.progress.Progress | None = None

    def __call__(self, stage: str, done: int, total: int) -> None:
        if total < _LARGE:
            return
        if self._display is None:
            from rich.console import Console
            from rich.progress import Progress

            display = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
            self._display = self._stack.enter_context(display)
            display.add_task(stage)
        task = self._display.tasks[0]
        if task.description != stage:
            self._display.reset(task.id, description=stage)
        self._display.update(task.id, completed=done, total=total)


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if total >= _LARGE and time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            messages.write(messages.STDERR, f"hipcc-py: {stage.lower()}: {100 * done // total}%\n")
