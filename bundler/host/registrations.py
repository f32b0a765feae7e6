"""Reads which kernels and variables an object's constructor registers with the runtime.

The constructor makes one `__hipRegister...` call per name. In an object that is not linked yet, the relocations
tell it all without any disassembly: the last string referred to before each call is that call's name.
"""

from bisect import bisect_right
from functools import cache
from typing import NamedTuple

from hipcc_py.bundler.base.binary import c_string
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.limits import Tally
from hipcc_py.bundler.elf import elf

REGISTRARS = {
    "__hipRegisterFunction": "kernel",
    "__hipRegisterVar": "variable",
    "__hipRegisterManagedVar": "variable",
    "__hipRegisterSurface": "texture",
    "__hipRegisterTexture": "texture",
}
_CONSTRUCTORS = ("__hip_module_ctor", "__hip_register_globals")
_R_X86_64_PC32 = 2


class Registration(NamedTuple):
    name: str  # of the device symbol
    kind: str  # "kernel", "variable", "texture" for a texture or surface reference, or "symbol" if bitcode hides it

    @property
    def may_be_hidden_by_clang(self) -> bool:
        """Even in programs that work, clang registers and yet hides variables of templates and unnamed namespaces."""
        if self.kind == "texture":
            return self.name.startswith("_Z")  # only a static one, or one in a namespace, is mangled
        if self.kind == "kernel":
            return False
        name = demangle(self.name)
        return not name.endswith(")") and any(mark in name for mark in ("<", "(anonymous namespace)"))

    @property
    def is_profile_counter(self) -> bool:
        """From clang 23 on, a profiled host registers the device's counters, and does without them if they lack."""
        return self.name.startswith(("__llvm_profile_sections_", "__llvm_prf_", "__profc_", "__profd_"))

    @property
    def host_name(self) -> str:
        """The device's name of a static one has a suffix."""
        return self.name.partition(".")[0]


def read_registrations(file: elf.Elf) -> list[Registration]:
    """What an object registers. Calls that leave no direct relocation, as in the large code model, are missed."""
    constructors = _constructors(file)

    @cache
    def strings(number: int) -> bytes | None:
        section = file.sections[number] if number < len(file.sections) else None
        return bytes(file.contents(section)) if section and section.flags & elf.SHF_STRINGS else None

    found, tally = [], Tally("the registered names", len(file.data))
    for table in file.sections:
        if table.type != elf.SHT_RELA or table.info not in constructors:
            continue
        spans, name = constructors[table.info], None
        for relocation in sorted(each for each in file.relocations(table) if _is_within(spans, each.offset)):
            if relocation.symbol >= len(file.symbols):
                continue
            symbol = file.symbols[relocation.symbol]
            if symbol.name in REGISTRARS:
                if name:
                    found.append(Registration(name, REGISTRARS[symbol.name]))
                name = None
            elif text := strings(symbol.shndx):
                name = c_string(text, _offset_meant(file, symbol, relocation), "a registered name")
                tally.add(len(name))
    return found


def used_by_host_code(file: elf.Elf, name: str) -> bool:
    """Whether code other than the registration takes the address of this variable of an object."""
    constructors = _constructors(file)
    places = {(symbol.shndx, symbol.value) for symbol in file.symbols if symbol.name == name}
    for table in file.sections:
        if table.type != elf.SHT_RELA or not file.section_at(table.info).flags & elf.SHF_EXECINSTR:
            continue
        for each in file.relocations(table):
            if each.symbol < len(file.symbols) and not _is_within(constructors.get(table.info, []), each.offset):
                symbol = file.symbols[each.symbol]
                if (symbol.shndx, _offset_meant(file, symbol, each)) in places:
                    return True
    return False


def _constructors(file: elf.Elf) -> dict[int, list[tuple[int, int]]]:
    """Their starts and ends, by section."""
    spans: dict[int, list[tuple[int, int]]] = {}
    for symbol in file.symbols:
        if symbol.name in _CONSTRUCTORS:
            spans.setdefault(symbol.shndx, []).append((symbol.value, symbol.value + symbol.size))
    return {section: sorted(own) for section, own in spans.items()}


def _is_within(spans: list[tuple[int, int]], offset: int) -> bool:
    before = bisect_right(spans, (offset, 1 << 65))
    return before > 0 and offset < spans[before - 1][1]


def _offset_meant(file: elf.Elf, symbol: elf.Symbol, relocation: elf.Relocation) -> int:
    if symbol.type != elf.STT_SECTION:
        return symbol.value
    pc_relative = (file.header.machine, relocation.type) == (elf.EM_X86_64, _R_X86_64_PC32)
    return relocation.addend + (4 if pc_relative else 0)  # counted from the end of the 4-byte field
