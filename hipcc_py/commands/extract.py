"""Write out each code object, bitcode module or other payload of a file, and list the files written."""

import argparse
import os
import re
from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.output import new_folder, refuse_overwriting, staged_files, write_chunks
from hipcc_py.bundler.files.device_code import DeviceCode, iter_device_code
from hipcc_py.console.progress import progress
from hipcc_py.reports import report
from hipcc_py.reports.disassembly import Disassembly
from hipcc_py.reports.selection import ANY_FILE, add_target_option, require_match, target_filter
from hipcc_py.reports.wording import some_of
from hipcc_py.toolchain.llvm_tools import installed_llvm

_SUFFIXES = {"code-object": ".co", "bitcode": ".bc", "spirv": ".spv", "other": ".bin"}
_MAX_STEM, _MAX_TARGET = 150, 64  # so that a name stays within the 255 bytes that file systems allow


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py extract", description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help=ANY_FILE)
    add("-o", "--output", default=".", metavar="DIR", help="the folder to write to, made if need be (default: .)")
    add("-d", "--disassemble", action="store_true", help="also write each code object as .s, and bitcode as .ll")
    add_target_option(parser)
    return parser


def main(arguments: list[str]) -> int:
    options = parser().parse_intermixed_args(arguments)
    pieces = _pieces(options.files, options.target)
    names = _FileNames()
    # All files appear together, once the last has been written.
    with new_folder(options.output), staged_files(options.output) as staging, installed_llvm() as llvm:
        texts = Disassembly(llvm.try_ir)
        with progress("Extracting") as meter:
            for code in meter.counting(pieces):
                path = os.path.join(staging, names.choose(code))
                write_chunks(path, [code.data])
                if options.disassemble:
                    texts.add(code, path)
        texts.finish()
        written = [os.path.join(options.output, name) for name in sorted(os.listdir(staging))]
        refuse_overwriting(written, options.files)
        if folder := next(filter(os.path.isdir, written), None):
            raise Error(f"{printable(folder)} is a folder, and would be replaced; choose another -o")
    with report.of_finished_work():
        for path in written:
            report.line(printable(path.removeprefix("./")))
    return 0


def _pieces(paths: Sequence[str], named: Sequence[str]) -> Iterator[DeviceCode]:
    is_wanted, targets = target_filter(named), set()
    for path in paths:
        for code in iter_device_code(path):
            if code.data:
                targets.add(code.target)
                if is_wanted(code.target):
                    yield code
    require_match(paths, named, targets)
    if not targets:
        raise Error(f"{printable(some_of(paths, 3))}: there is no device code to extract")


class _FileNames:
    """`FILE.BUNDLE.TARGET.SUFFIX`. The parts come from the file, so only harmless characters are kept."""

    def __init__(self) -> None:
        self._uses: dict[str, int] = {}

    def choose(self, code: DeviceCode) -> str:
        file = re.sub(r"[^\w.+-]+", "_", os.path.basename(code.file).replace("(", ".").rstrip(")"), flags=re.ASCII)
        target = re.sub(r"[^\w+-]+", "_", code.target, flags=re.ASCII)
        stem = f"{file[-_MAX_STEM:].lstrip('.-') or 'file'}.{code.bundle}.{target[:_MAX_TARGET]}"
        uses = self._uses[stem] = self._uses.get(stem, 0) + 1
        return stem + (f"~{uses}" if uses > 1 else "") + _SUFFIXES[code.kind]
