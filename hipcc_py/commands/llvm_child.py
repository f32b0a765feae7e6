"""Bitcode as text, with no toolchain: llvmlite does the work, in a child process, as bad input can abort it."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import IO

_LENGTH_SIZE = 8


class LlvmChild:
    """A `Disassembler`, and a context manager. One child serves every module; it is started when first needed."""

    def __init__(self) -> None:
        self._child: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> "LlvmChild":
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._child.kill()
            with suppress(OSError):
                self._child.__exit__(None, None, None)
        self._child = None

    def __call__(self, bitcode: memoryview) -> str | None:
        if self._child is None:
            # Run as a script, but without its folder on the path, where `inspect.py` would hide Python's own.
            start = f"import sys, runpy; sys.path[:] = {sys.path!r}; runpy.run_path({__file__!r}, run_name='__main__')"
            pipe = subprocess.PIPE
            self._child = subprocess.Popen(
                [sys.executable, "-I", "-c", start], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
            )
        assert self._child.stdin and self._child.stdout
        with suppress(BrokenPipeError):
            _send(self._child.stdin, bitcode)
        if (answer := _receive(self._child.stdout)) is None:
            self.__exit__()
        return os.fsdecode(answer) if answer else None


def _send(stream: IO[bytes], data: bytes | memoryview) -> None:
    stream.write(len(data).to_bytes(_LENGTH_SIZE, "little"))
    stream.write(data)
    stream.flush()


def _receive(stream: IO[bytes]) -> bytes | None:
    header = stream.read(_LENGTH_SIZE)
    length = int.from_bytes(header, "little")
    data = stream.read(length)
    return data if (len(header), len(data)) == (_LENGTH_SIZE, length) else None


def _serve() -> None:
    import resource
    import signal

    from llvmlite import binding

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    while (bitcode := _receive(sys.stdin.buffer)) is not None:
        signal.alarm(30 + len(bitcode) // 100_000)  # far more than any sound module takes
        try:
            # A context of its own, or types would be renamed to keep clear of the last module's.
            text = os.fsencode(str(binding.parse_bitcode(bitcode, binding.create_context())))
        except RuntimeError:
            text = b""
        signal.alarm(0)
        _send(sys.stdout.buffer, text)


if __name__ == "__main__":
    _serve()
