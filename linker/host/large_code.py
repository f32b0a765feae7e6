"""Keeps a huge fat binary out of the host code's way.

Host code reaches its data by 32-bit distances, and linkers put read-only sections between the two. Only wrappers point
to a fat binary, with all 64 bits, so it can go to either end of the program. Each linker has its own way to say so.
"""

from collections.abc import Sequence

from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.linker.inputs.objects import InputFile
from hipcc_py.linker.interface.protocols import Driver

LARGE = 1 << 30  # half of what the distances span, which leaves the other half to the host
_SHF_X86_64_LARGE = 0x10000000
_LOWEST_ADDRESS = 0x10000
_PAGE = "CONSTANT(MAXPAGESIZE)"
_SCRIPT = f"SECTIONS {{ {{0}} ALIGN({_PAGE}) + {_PAGE} : {{ KEEP(*({{0}})) }} }} INSERT AFTER .bss;\n"


def section_flags(machine: int, size: int) -> int:
    """Gold puts a section with this flag last."""
    return _SHF_X86_64_LARGE if machine == elf.EM_X86_64 and size >= LARGE else 0


def placement_options(flavor: str, files: Sequence[InputFile], linked_size: int, driver: Driver) -> list[str]:
    """For the host linker. `linked_size` is that of the bundle from the device link."""
    in_inputs = sum(map(_fat_binary_size, files)) if sum(file.place.size for file in files) >= LARGE // 2 else 0
    if in_inputs + linked_size < LARGE:
        return []
    if flavor in ("bfd", "lld"):
        script = driver.scratch_path("fat-binary-last.ld")
        write_chunks(script, [_SCRIPT.replace("{0}", FAT_BINARY_SECTION).encode()])
        return ["-T", script]
    if flavor == "gold" and linked_size >= LARGE > in_inputs:
        return []
    return [f"--section-start={FAT_BINARY_SECTION}={_LOWEST_ADDRESS:#x}"]


def _fat_binary_size(file: InputFile) -> int:
    with file.open() as contents:
        return (
            sum(each.size for each in contents.elf.sections if each.name == FAT_BINARY_SECTION) if contents.elf else 0
        )
