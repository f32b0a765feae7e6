"""Reads which kernels and variables an object's constructor registers with the runtime.

The constructor makes one `__hipRegister...` call per name. In an object that is not linked yet, the relocations
tell it all without any disassembly: the last string referred to before each call is that call's name.
"""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from hipcc_py.bundler.base.binary import c_string
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.limits import Tally
from hipcc_py.bundler.elf import elf

if TYPE_CHECKING:
    from hipcc_py.bundler.windows import coff

REGISTRARS = {
    "__hipRegisterFunction": "kernel",
    "__hipRegisterVar": "variable",
    "__hipRegisterManagedVar": "variable",
    "__hipRegisterSurface": "texture",
    "__hipRegisterTexture": "texture",
}
CONSTRUCTORS = ("__hip_module_ctor", "__hip_register_globals")
_PADDED_STRINGS = ("___asan_gen_anon_global", "__unnamed_")  # AddressSanitizer moves each to a variable of its own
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


class Registered(NamedTuple):
    names: list[Registration]
    is_whole: bool  # whether those are sure to be all


def read_registrations(file: elf.Elf) -> list[Registration]:
    """What an object registers, as far as that can be read."""
    return registered_in_elf(file).names


def registered_in_elf(file: elf.Elf) -> Registered:
    return _pair_up(_elf_references(file), {symbol.name for symbol in file.symbols if not symbol.defined})


def registered_in_coff(file: "coff.Object") -> Registered:
    return _pair_up(_coff_references(file), file.undefined)


def _pair_up(references: Iterable[tuple[str, str]], undefined: set[str]) -> Registered:
    """`references` are a constructor's, in order: the symbol of each, and the string there if it is one."""
    found, strings, name, is_whole = [], set[str](), "", True
    for symbol, text in references:
        if symbol in REGISTRARS and name:
            found.append(Registration(name, REGISTRARS[symbol]))
            name = ""
        elif symbol in REGISTRARS:
            is_whole = False
        elif text:
            strings.add(name := text)
    # A call through a register, as in the large code model, leaves a string without a call.
    is_whole &= strings == {each.name for each in found}
    return Registered(found, is_whole and bool(found or undefined.isdisjoint(REGISTRARS)))


def _elf_references(file: elf.Elf) -> Iterator[tuple[str, str]]:
    constructors, tally = _constructors(file), Tally("the registered names", len(file.data))

    contents = cache(lambda number: bytes(file.contents(file.sections[number])))
    string_sections = {each.number for each in file.sections if each.flags & elf.SHF_STRINGS}
    padded = {(each.shndx, each.value) for each in file.symbols if each.name.startswith(_PADDED_STRINGS)}

    for table in file.sections:
        if table.type != elf.SHT_RELA or table.info not in constructors:
            continue
        spans = constructors[table.info]
        for relocation in sorted(each for each in file.relocations(table) if _is_within(spans, each.offset)):
            if relocation.symbol < len(file.symbols):
                symbol, text = file.symbols[relocation.symbol], ""
                offset = _offset_meant(file, symbol, relocation)
                is_string = symbol.shndx in string_sections or (symbol.shndx, offset) in padded
                if is_string and symbol.shndx < len(file.sections) and contents(symbol.shndx):
                    text = c_string(contents(symbol.shndx), offset, "a registered name")
                    tally.add(len(text))
                yield symbol.name, text


def _coff_references(file: "coff.Object") -> Iterator[tuple[str, str]]:
    """No flag marks a section of strings here. They are the constants that have no symbol of their own."""
    if not file.is_x86_64:
        return
    contents = cache(lambda section: bytes(file.data[section.offset : section.offset + section.size]))
    tally = Tally("the registered names", len(file.data))
    for symbol, section, offset in file.references_of(CONSTRUCTORS):
        text = ""
        if section and section.name.startswith(".rdata") and symbol == section.name:
            text = c_string(contents(section), offset, "a registered name")
            tally.add(len(text))
        yield symbol, text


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
        if symbol.name in CONSTRUCTORS:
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
