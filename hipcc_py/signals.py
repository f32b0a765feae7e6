"""Ending on a signal the way make expects: clean up first, then die of that same signal."""

import os
import signal
from typing import NoReturn

_FATAL = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
_received: list[int] = []


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def raise_on_signals() -> None:
    def interrupt(number: int, _frame: object) -> None:
        for each in _FATAL:  # a second Ctrl-C must not cut the clean-up short
            signal.signal(each, signal.SIG_IGN)
        _received.append(number)
        raise Interrupted(number)

    for number in _FATAL:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, interrupt)


def raise_if_received() -> None:
    """For long waits: Python discards an exception that a handler raises inside a finaliser."""
    if _received:
        raise Interrupted(_received[0])


def die_of(number: int) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    os._exit(128 + number)
