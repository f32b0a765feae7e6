"""Turns bitcode into text in a child process, as bad input can abort LLVM.

llvmlite needs no toolchain. Bitcode that is newer than it is goes to an installed llvm-dis.
"""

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
        return self._by_llvmlite(bitcode) or _by_llvm_dis(bitcode)

    def _by_llvmlite(self, bitcode: memoryview) -> str | None:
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


def _by_llvm_dis(bitcode: memoryview) -> str | None:
    from hipcc_py.toolchain.llvm_tools import find_llvm_tools

    for program in find_llvm_tools("llvm-dis"):
        with suppress(OSError, subprocess.SubprocessError):
            return os.fsdecode(
                subprocess.check_output(
                    program, input=bytes(bitcode), stderr=subprocess.DEVNULL, timeout=_patience(bitcode)
                )
            )
    return None


def _patience(bitcode: bytes | memoryview) -> int:
    """In seconds: far more than any sound module takes."""
    return 30 + len(bitcode) // 100_000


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
        signal.alarm(_patience(bitcode))
        try:
            # A context of its own, or types would be renamed to keep clear of the last module's.
            text = os.fsencode(str(binding.parse_bitcode(bitcode, binding.create_context())))
        except RuntimeError:
            text = b""
        signal.alarm(0)
        _send(sys.stdout.buffer, text)


if __name__ == "__main__":
    _serve()
