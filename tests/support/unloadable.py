"""Device code that the runtime refuses for a reason that no table of `check` knows."""

from elftools.elf.elffile import ELFFile

from tests.support.reports import edit, patched
from tests.support.sandbox import GFX90A, TINY, Sandbox

_R_AMDGPU_GOTPCREL = b"\7"  # only a linker applies it
_TYPE_OFFSET = 8


def with_unknown_relocation(box: Sandbox, name: str) -> None:
    """Writes such a code object for gfx90a."""
    box.write("pointer.hip", "__device__ int value, *pointer = &value; KERNEL(k) { *pointer = 1; }")
    box.hipcc(f"{TINY} {GFX90A} -nogpulib --genco --no-gpu-bundle-output pointer.hip -o {name}")
    with (box / name).open("rb") as file:
        table = ELFFile(file).get_section_by_name(".rela.dyn")["sh_offset"]
    edit(box / name, lambda data: patched(data, table + _TYPE_OFFSET, _R_AMDGPU_GOTPCREL))
