"""Decides how many jobs run at once.

A call owns one slot for having been started. It borrows more from make's jobserver, or else from idle cores.
"""

import os
import threading

from hipcc_py.console import environment

from . import jobserver
from .capacity import machine_slots
from .neighbours import Neighbours

_LAUNCHED_AT_ONCE, _LAUNCHED_UNDER_MAKE = 16, 256


class Slots:
    """Thread-safe. Jobs that run `elsewhere` are held to make's slots, but not to this machine's."""

    def __init__(self) -> None:
        asked_for = environment.number("HIPCC_PY_JOBS", least=1)
        # Before we open any file, which could take the number of a pipe that make has closed.
        make = jobserver.connect(os.environ.get("MAKEFLAGS", ""))
        self.jobserver = make if isinstance(make, jobserver.Jobserver) else None
        allowed_by_make = make if isinstance(make, int) else None
        launched = asked_for or (_LAUNCHED_UNDER_MAKE if self.jobserver else _LAUNCHED_AT_ONCE)

        self._of_machine = machine_slots()
        self.most_here = min(filter(None, (self._of_machine, asked_for, allowed_by_make)))
        self._most_elsewhere = min(launched, allowed_by_make or launched)
        self._neighbours = Neighbours()
        self._lock = threading.Lock()
        self._borrowed = 0

    def has_room(self, elsewhere: bool) -> bool:
        return 1 + self._borrowed < (self._most_elsewhere if elsewhere else self.most_here)

    def borrow(self, elsewhere: bool) -> bool:
        with self._lock:
            if not self.has_room(elsewhere):
                return False
            if self.jobserver:
                is_granted = self.jobserver.try_to_acquire()
            else:
                is_granted = elsewhere or self._takes_idle_core()
            if is_granted:
                self._borrowed += 1
            return is_granted

    def give_back(self, count: int, elsewhere: bool) -> None:
        """It also tells the machine's other calls how many cores this one now uses."""
        with self._lock:
            self._borrowed -= count
            self._neighbours.announce(0 if elsewhere else 1 + self._borrowed)
            if self.jobserver:
                self.jobserver.keep_only(self._borrowed)

    def _takes_idle_core(self) -> bool:
        """The job is announced first, so that two calls cannot both take the last core."""
        wanted = 2 + self._borrowed
        self._neighbours.announce(wanted)
        return wanted + self._neighbours.running_jobs() <= self._of_machine
