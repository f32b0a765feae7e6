"""Makes a partition's relocatable object with lld, from whole units.

A stub object defines every export that belongs to another partition. Its definitions win over the bitcode's, so
link-time optimisation turns those into declarations, and then drops whatever only they used.
"""

from collections.abc import Sequence

from hipcc_py.bundler.base.binary import Chunks
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.object_writer import NewSection, NewSymbol, blank_header, write_object


def stub_object(foreign: Sequence[str]) -> Chunks:
    section = NewSection(".data", [bytes(8)], elf.SHF_ALLOC | elf.SHF_WRITE, 8)
    return write_object(blank_header(elf.EM_AMDGPU), [section], [NewSymbol(name, section.name) for name in foreign])


def part_options(output: str, level: str) -> list[str]:
    return [
        "--allow-multiple-definition",
        # A template kernel that lost to the stub keeps its body for inlining, and would be optimised for nothing.
        f"--lto-newpm-passes=elim-avail-extern,lto<O{level}>",
        # Without ThinLTO modules, "index only" means: generate the code, and link nothing.
        "--thinlto-index-only",
        f"--lto-obj-path={output}",
    ]


def without_comdats(part: memoryview) -> bytes:
    """The object with its section groups made plain. Else the final link would drop one part's private copy of an
    inline function for another's, to which it cannot refer."""
    image = bytearray(part)
    for section in elf.Elf(part).sections:
        if section.type == elf.SHT_GROUP:
            image[section.offset : section.offset + 4] = bytes(4)
    return bytes(image)


def functions_in(part: memoryview) -> set[str]:
    """The functions that were not inlined. LLVM puts a dot and more after the name of one that it renames or clones."""
    names = [each.name for each in elf.Elf(part).symbols if each.defined and each.type == elf.STT_FUNC]
    return {name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1)}
