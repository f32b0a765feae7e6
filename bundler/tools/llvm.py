"""Runs LLVM in child processes, as bad input can abort it.

Bitcode goes to llvmlite, which needs no toolchain, or to llvm-dis if it is too new for that. Machine code goes to
llvm-objdump. An LLVM cannot read what is newer than itself, so each one that is installed gets a try.
"""

import glob
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from hipcc_py.bundler.base.errors import Error, printable

_ROCM_FOLDER = "/opt/rocm/llvm/bin"
_UNDECODED = re.compile(rb"\n\t(?:\.long|<unknown>)")  # a newer llvm-objdump may know the instruction


class DisassemblyError(Error):
    """No LLVM here can read some code."""


def find_programs(name: str, folders: Iterable[str | None]) -> list[str]:
    """Those in `folders`, and then those on PATH, the newest first."""
    own = [os.path.join(folder, name) for folder in folders if folder]
    on_path = [path for folder in os.get_exec_path() for path in glob.glob(f"{glob.escape(folder)}/{name}*")]
    on_path.sort(key=lambda path: -int(re.sub(r"\D", "", os.path.basename(path)) or 999))
    return list({os.path.realpath(path): None for path in (*own, *on_path) if os.access(path, os.X_OK)})


class Llvm:
    """A context manager. One child serves every bitcode module; it is started when first needed.

    `find` lists the installed programs of a name. `setting` is what messages tell the user to set, to name another.
    """

    def __init__(self, find: Callable[[str], list[str]], setting: str) -> None:
        self._find, self._setting = find, setting
        self._programs: dict[str, list[str]] = {}
        self._child: tuple[subprocess.Popen[bytes], Connection] | None = None

    @classmethod
    def in_folder(cls, llvm_bin: str | os.PathLike[str] | None) -> "Llvm":
        """For the library's functions, whose callers may name a folder to be searched first."""
        return cls(lambda name: find_programs(name, [os.fspath(llvm_bin or ""), _ROCM_FOLDER]), "llvm_bin")

    def __enter__(self) -> "Llvm":
        return self

    def __exit__(self, *_: object) -> None:
        self._stop_child()

    def try_ir(self, bitcode: memoryview) -> str | None:
        """The text of a module, or None if no LLVM here can read it."""
        text = self._by_llvmlite(bitcode) or next(self._outputs("llvm-dis", [], bitcode), b"")
        return os.fsdecode(text) if text else None

    def ir(self, bitcode: memoryview, where: str) -> str:
        if text := self.try_ir(bitcode):
            return text
        raise self._error(where, "the bitcode is damaged, or newer than any LLVM here")

    def objdump(self, options: Sequence[str], code_object: memoryview, where: str) -> bytes:
        incomplete = b""
        for text in self._outputs("llvm-objdump", options, code_object):
            if not _UNDECODED.search(text):
                return text
            incomplete = incomplete or text
        if incomplete:
            return incomplete
        if programs := self._programs["llvm-objdump"]:
            raise self._error(where, f"{', '.join(programs)} cannot disassemble it")
        raise self._error(where, "disassembly needs llvm-objdump")

    def _error(self, where: str, cause: str) -> DisassemblyError:
        return DisassemblyError(printable(f"{where}: {cause}; set {self._setting} to the bin folder of a recent LLVM"))

    def _outputs(self, name: str, options: Sequence[str], data: memoryview) -> Iterator[bytes]:
        """That of each program of this name that accepts `data`."""
        if name not in self._programs:
            self._programs[name] = self._find(name)
        for program in self._programs[name]:
            with suppress(OSError, subprocess.SubprocessError):
                command = [program, *options, "-"]
                yield subprocess.check_output(
                    command, input=bytes(data), stderr=subprocess.DEVNULL, timeout=_patience(data)
                )

    def _by_llvmlite(self, bitcode: memoryview) -> bytes:
        self._child = self._child or _start_child()
        _, connection = self._child
        with suppress(OSError, EOFError):
            connection.send_bytes(bitcode)
            if connection.poll(_patience(bitcode)):
                return connection.recv_bytes()
        self._stop_child()
        return b""

    def _stop_child(self) -> None:
        if self._child:
            process, connection = self._child
            process.kill()
            process.wait()
            connection.close()
        self._child = None


def _patience(data: memoryview) -> int:
    """In seconds: far more than sound input takes."""
    return 30 + len(data) // 100_000


def _start_child() -> tuple[subprocess.Popen[bytes], Connection]:
    ours, theirs = Pipe()
    script = f"import sys; sys.path[:] = {sys.path!r}; from {__package__}.llvm_server import serve; serve()"
    with theirs:
        child = subprocess.Popen([sys.executable, "-I", "-c", script], stdin=theirs.fileno(), stderr=subprocess.DEVNULL)
    return child, ours
