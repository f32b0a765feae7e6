"""Finds where the bytes of device code go, by target and kind."""

from collections import Counter
from typing import NamedTuple

from hipcc_py.bundler.base.errors import reading
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.files.device_code import DeviceCode, StrPath, iter_device_code
from hipcc_py.bundler.gpu.targets import target_order


class Sizes(NamedTuple):
    """The uncompressed bytes of one target in one file."""

    file: str
    target: str
    code: int = 0
    data: int = 0  # constants, variables and kernel descriptors
    debug: int = 0
    metadata: int = 0
    symbols: int = 0  # with their names, hash tables and relocations
    padding: int = 0  # between the sections of code objects
    other: int = 0  # headers, and bitcode or SPIR-V


KINDS = Sizes._fields[2:]


def list_sizes(path: StrPath) -> list[Sizes]:
    totals: dict[tuple[str, str], Counter[str]] = {}
    for code in iter_device_code(path):
        with reading(code.where):
            totals.setdefault((code.file, code.target), Counter()).update(_parts(code))
    order = sorted(totals, key=lambda key: (key[0], target_order(key[1])))
    return [Sizes(*key, *(totals[key][kind] for kind in KINDS)) for key in order]


def _parts(code: DeviceCode) -> Counter[str]:
    if code.kind != "code-object":
        return Counter(other=len(code.data))
    file = elf.Elf(code.data)
    parts = Counter(
        other=elf.HEADER.size + len(file.sections) * elf.SECTION.size + len(file.segments) * elf.SEGMENT.size
    )
    for section in file.sections[1:]:
        parts[_kind(section)] += len(file.contents(section))
    parts["padding"] = max(0, len(code.data) - parts.total())
    return parts


def _kind(section: elf.Section) -> str:
    if section.is_debug:
        return "debug"
    if section.type != elf.SHT_PROGBITS:
        return "metadata" if section.type == elf.SHT_NOTE else "symbols"
    if section.flags & elf.SHF_EXECINSTR:
        return "code"
    return "data" if section.flags & elf.SHF_ALLOC else "other"
