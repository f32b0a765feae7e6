"""Turns bitcode into text in a child process, as bad input can abort LLVM.

llvmlite needs no toolchain. Bitcode that is newer than it is goes to an installed llvm-dis.
"""

import os
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from hipcc_py.toolchain.llvm_tools import find_llvm_tools


class LlvmChild:
    """A `Disassembler`, and a context manager. One child serves every module; it is started when first needed."""

    def __init__(self) -> None:
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    def __enter__(self) -> "LlvmChild":
        return self

    def __exit__(self, *_: object) -> None:
        if self._child:
            self._child[0].kill()
            self._child[0].wait()
        self._child = None

    def __call__(self, bitcode: memoryview) -> str | None:
        patience = 30 + len(bitcode) // 100_000  # seconds: far more than any sound module takes
        text = self._by_llvmlite(bitcode, patience) or _by_llvm_dis(bitcode, patience)
        return os.fsdecode(text) if text else None

    def _by_llvmlite(self, bitcode: memoryview, patience: int) -> bytes:
        self._child = self._child or _start()
        _, connection = self._child
        with suppress(OSError, EOFError):
            connection.send_bytes(bitcode)
            if connection.poll(patience):
                return connection.recv_bytes()
        self.__exit__()
        return b""


def _start() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    script = f"import sys; sys.path[:] = {sys.path!r}; from {__package__}.llvm_server import serve; serve()"
    with theirs:
        return subprocess.Popen(
            [sys.executable, "-I", "-c", script], stdin=theirs.fileno(), stderr=subprocess.DEVNULL
        ), ours


def _by_llvm_dis(bitcode: memoryview, patience: int) -> bytes:
    for program in find_llvm_tools("llvm-dis"):
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(program, input=bytes(bitcode), stderr=subprocess.DEVNULL, timeout=patience)
    return b""
