"""`hipcc-py inspect`: the targets and kernels of a linked program or library."""

import argparse

from hipcc_py.bundler.binary import map_file
from hipcc_py.bundler.bundle import read_bundles
from hipcc_py.bundler.code_object import CodeObject
from hipcc_py.bundler.demangle import demangle
from hipcc_py.bundler.elf import Elf
from hipcc_py.bundler.errors import printable, reading
from hipcc_py.bundler.relocatable import FAT_BINARY_SECTION


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="hipcc-py inspect", description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--kernels", action="store_true", help="list each target's kernels")
    options = parser.parse_args(arguments)
    for path in options.files:
        with reading(path):
            file = Elf(map_file(path))
            section = file.section(FAT_BINARY_SECTION)
            print(printable(path) + ("" if section else ": no device code"))
            for _, bundle in read_bundles(file.contents(section)) if section else ():
                for entry in (entry for entry in bundle.entries if entry.target):
                    kernels = CodeObject(entry.payload).kernels
                    print(f"  {entry.target}: {len(kernels)} kernel(s)")
                    for kernel in kernels if options.kernels else ():
                        print(f"    {demangle(kernel['.name'])}")
    return 0
