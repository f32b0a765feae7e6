"""Makes the text that `extract --disassemble` writes beside each file: by llvm-objdump, or for bitcode by llvmlite."""

import os

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.files.device_code import DeviceCode
from hipcc_py.bundler.llvm.definitions import Disassembler
from hipcc_py.console.errors import ToolchainError
from hipcc_py.jobs.runner import Runner
from hipcc_py.linker.interface.jobs import Job
from hipcc_py.toolchain.llvm_tools import find_llvm_tools

_OBJDUMP = "llvm-objdump"
_BATCH = 8  # their output is held in memory


class Disassembly:
    """Code objects are gathered, so that `finish` can run several at once."""

    def __init__(self, llvm: Disassembler) -> None:
        self._llvm = llvm
        self._pending: dict[str, str] = {}  # each code object's path, and its name in messages

    def add(self, code: DeviceCode, path: str) -> None:
        if code.kind == "code-object":
            self._pending[path] = code.where
        elif code.kind == "bitcode":
            if (text := self._llvm(code.data)) is None:
                cause = "the bitcode is damaged, or newer than any LLVM here"
                raise Error(f"{printable(code.where)}: {cause}; set HIP_CLANG_PATH to the clang that wrote it")
            write_chunks(os.path.splitext(path)[0] + ".ll", [os.fsencode(text)])

    def finish(self) -> None:
        """An LLVM older than a processor cannot read its code, so each one found gets a try."""
        programs = find_llvm_tools(_OBJDUMP) if self._pending else []
        for program in programs:
            self._disassemble_with(program)
        if self._pending:
            cause = f"{', '.join(programs)} cannot disassemble it" if programs else f"disassembly needs {_OBJDUMP}"
            where = next(iter(self._pending.values()))
            raise ToolchainError(printable(f"{where}: {cause}; set HIP_CLANG_PATH to the bin folder of a recent LLVM"))

    def _disassemble_with(self, program: str) -> None:
        paths = list(self._pending)
        with Runner() as runner:
            for start in range(0, len(paths), _BATCH):
                batch = paths[start : start + _BATCH]
                # A group each, so that one failure does not end the others.
                jobs = [
                    Job([program, "--disassemble", "--demangle", os.path.abspath(path)], group=path) for path in batch
                ]
                for job, outcome in zip(jobs, runner.run(jobs), strict=True):
                    if not outcome.status:
                        text = outcome.stdout.replace(os.fsencode(os.path.dirname(job.argv[-1]) + "/"), b"", 1)
                        write_chunks(os.path.splitext(job.group)[0] + ".s", [text])
                        del self._pending[job.group]
