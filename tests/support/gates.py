"""Counts the compiler passes that run at once, without timing them.

Each pass includes a named pipe of its own, its gate, and so waits until the test lets it through.
"""

import errno
import os
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.sandbox import TINY, Sandbox

_TARGETS = ("gfx900", "gfx906", "gfx908", "gfx90a")
_PATIENCE_SECONDS = 20  # for passes that ought to come
_GRACE_SECONDS = 0.3  # for passes that ought not to


class Gates:
    def __init__(self, box: Sandbox) -> None:
        self._box = box
        self._closed: list[Path] = []

    def source(self, name: str) -> str:
        """Writes a source with a gate for each of four targets. Returns the arguments that compile it."""
        text = ""
        for target in _TARGETS:
            gate = self._box / f"{name}-{target}.gate"
            os.mkfifo(gate)
            self._closed.append(gate)
            text += f'#ifdef __{target}__\n#include "{gate.name}"\n#endif\n'
        self._box.write(f"{name}.hip", text + "KERNEL(k) {}")
        return f"{TINY} {' '.join(f'--offload-arch={target}' for target in _TARGETS)} -c {name}.hip"

    def most_at_once(self, build: Callable[[], object], wait_for: int) -> int:
        """Runs `build`, holding its passes until `wait_for` of them wait. Returns the most that ever did."""
        most = 0
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(build)
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not running.done():
                waiting = self._arrivals()
                if not most:
                    while len(waiting) < wait_for and time.monotonic() < deadline and not running.done():
                        waiting += self._arrivals()
                    time.sleep(_GRACE_SECONDS)
                    waiting += self._arrivals()
                most = max(most, len(waiting))
                for descriptor in waiting:
                    os.close(descriptor)
            running.result()
        return most

    def _arrivals(self) -> list[int]:
        """The writing end of each gate that a pass has newly reached. Closing it lets the pass through."""
        time.sleep(0.01)
        descriptors = []
        for gate in list(self._closed):
            try:
                descriptors.append(os.open(gate, os.O_WRONLY | os.O_NONBLOCK))
                self._closed.remove(gate)
            except OSError as error:
                if error.errno != errno.ENXIO:  # no reader yet
                    raise
        return descriptors
