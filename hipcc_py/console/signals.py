"""Ends on a signal the way make expects: clean up first, then die of that same signal."""

import os
import signal
from types import FrameType
from typing import NoReturn

from hipcc_py.bundler.base.temporary_folders import abandon_and_remove_all

_FATAL = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)
_RETRY_SECONDS = 0.001
_received: list[int] = []


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.number = number


def raise_on_signals() -> None:
    for number in _FATAL:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _interrupt)


def has_been_received() -> bool:
    return bool(_received)


def raise_if_received() -> None:
    """For long waits and for the end: Python discards an exception that a handler raises inside a finaliser."""
    if _received:
        signal.setitimer(signal.ITIMER_REAL, 0)
        raise Interrupted(_received[0])


def become(command: list[str]) -> NoReturn:
    """Replace this process by a program, which must not inherit the signals that Python ignores."""
    for number in IGNORED_BY_PYTHON:
        signal.signal(number, signal.SIG_DFL)
    os.execvp(command[0], command)


def die_of(number: int) -> NoReturn:
    abandon_and_remove_all()
    signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)
    os._exit(128 + number)


def _interrupt(number: int, frame: FrameType | None) -> None:
    for each in _FATAL:  # a second Ctrl-C must not cut the clean-up short
        signal.signal(each, signal.SIG_IGN)
    _received.append(number)
    signal.signal(signal.SIGALRM, _raise_once_safe)
    _raise_once_safe(number, frame)


def _raise_once_safe(_number: int, frame: FrameType | None) -> None:
    """An exception inside an import can abort the process, if the module is an extension such as lief."""
    while frame and not frame.f_code.co_filename.startswith("<frozen importlib"):
        frame = frame.f_back
    if frame is None:
        raise_if_received()
    signal.setitimer(signal.ITIMER_REAL, _RETRY_SECONDS)
