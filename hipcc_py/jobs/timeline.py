"""Records where the time of one call went, and what it reused: for `--hipcc-time`."""

import os
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.base.output import write_atomically


class Span(NamedTuple):
    name: str
    start: float
    end: float
    is_step: bool  # of hipcc-py itself; the others are programs that it ran
    detail: str


class Timeline:
    """Thread-safe."""

    def __init__(self) -> None:
        self._origin = time.perf_counter()
        self._spans: list[Span] = []
        self.counts: Counter[tuple[str, bool]] = Counter()  # of things, by whether they reused cached work
        self.declines: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.is_wanted = False  # whether anyone will read it
        self._remarks: dict[str, None] = {}

    @contextmanager
    def span(self, name: str, is_step: bool = True, detail: str = "") -> Iterator[None]:
        start = self._now()
        try:
            yield
        finally:
            self._spans.append(Span(name, start, self._now(), is_step, detail))

    def count(self, things: str, reused: bool) -> None:
        with self._lock:
            self.counts[things, reused] += 1

    def decline(self, reason: str) -> None:
        with self._lock:
            self.declines[printable(reason)] += 1

    def remark(self, text: str) -> None:
        self._remarks[printable(text)] = None

    def summary(self) -> str:
        lines = [f"hipcc-py: {self._now():.2f} s in all"]
        for is_step, title in ((True, "steps"), (False, "programs, which may overlap")):
            spans = sorted((span for span in self._spans if span.is_step == is_step), key=lambda span: span.start)
            if spans:
                lines.append(f"  {title}:")
            for name, runs in Counter(span.name for span in spans).items():
                seconds = sum(span.end - span.start for span in spans if span.name == name)
                lines.append(f"    {seconds:8.2f} s  {name}" + (f" ({runs} times)" if runs > 1 else ""))
        for things in dict.fromkeys(things for things, _ in self.counts):
            reused, anew = self.counts[things, True], self.counts[things, False]
            lines.append(f"  {things}: {reused} of {reused + anew} reused cached work")
        return "".join(f"{line}\n" for line in (*lines, *(f"  {each}" for each in (*self.declines, *self._remarks))))

    def write_trace(self, path: str) -> None:
        """In the Trace Event format, which Perfetto opens. Steps take row 0, and programs the first free row."""
        import json

        events, busy_until = [], [float("inf")]
        for name, start, end, is_step, detail in sorted(self._spans, key=lambda span: span.start):
            row = 0 if is_step else next((n for n, until in enumerate(busy_until) if until <= start), len(busy_until))
            if row:
                busy_until[row : row + 1] = [end]
            times = {"ts": round(start * 1e6), "dur": round((end - start) * 1e6)}
            events.append({"name": name, "ph": "X", "pid": os.getpid(), "tid": row, **times, "args": {"for": detail}})
        write_atomically(path, [json.dumps({"traceEvents": events}).encode()])

    def _now(self) -> float:
        return time.perf_counter() - self._origin
