"""Lists a function's instructions for people, with labels and names."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from hipcc_py.bundler.base.binary import decode
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.symbol_names import stable_name
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.fingerprints import fingerprint_of
from hipcc_py.bundler.code_object.instructions import Instruction, call_targets, parse_instructions, with_long_branches
from hipcc_py.bundler.code_object.references import AddressMap
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.files.device_code import DeviceCode
from hipcc_py.bundler.tools.llvm import Llvm

_ADDITION = re.compile(r"s_add(?:(?P<hi>c_u32|_co_ci_u32)|(?P<lo>_u32|_co_u32)|_nc_u64)")
_SHORT_TEXT = re.compile(rb"[\t\n -~]{1,60}")


class ListingLine(NamedTuple):
    """A line in which nothing depends on where the function lies, but for the number of its label."""

    text: str  # "" for the line that defines a label
    label: int | None = None

    def show(self, label: object) -> str:
        if self.label is None:
            return f"    {self.text}"
        return f"    {self.text} L{label}" if self.text else f"L{label}:"


def require_machine_code(code: DeviceCode) -> None:
    if code.kind != "code-object":
        raise Error(f"{printable(code.where)}: it has no machine code yet; link it, or use `extract --disassemble`")


class Disassembler:
    """Makes the listings of one code object's functions."""

    def __init__(self, code: DeviceCode, image: CodeObject, llvm: Llvm) -> None:
        self._code, self._image, self._llvm = code, image, llvm

    def listing(self, function: elf.Symbol, with_sources: bool = False) -> "Listing":
        section = self._image.elf.section_at(function.shndx)
        end = function.value + function.size
        if not function.size:  # written in assembly
            later = (each.value for each in self._image.functions.values() if each.value > function.value)
            end = min(later, default=section.addr + section.size)
        options = [f"--section={section.name}", f"--start-address={function.value}", f"--stop-address={end}"]
        if with_sources:
            options.append("--line-numbers")
        return Listing(function, self._disassemble(options), self._image.addresses)

    def listings(self, functions: Sequence[elf.Symbol]) -> Iterator["Listing"]:
        """With one run of llvm-objdump, however many there are. Aliases of one function give one listing."""
        if not functions:
            return
        code = self._disassemble([f"--disassemble-symbols={each.name}" for each in functions])
        code.sort(key=lambda each: each.address)
        starts = [each.address for each in code]
        for each in {each.value: each for each in functions}.values():
            own = code[bisect_left(starts, each.value) : bisect_left(starts, each.value + each.size)]
            yield Listing(each, own, self._image.addresses)

    def _disassemble(self, options: Sequence[str]) -> list[Instruction]:
        text = self._llvm.objdump(["--disassemble", *options], self._code.data, self._code.where)
        return list(parse_instructions(decode(text)))


class Listing:
    def __init__(self, function: elf.Symbol, instructions: Sequence[Instruction], addresses: AddressMap) -> None:
        self._addresses = addresses
        self._references = list(addresses.references(function))
        self.instructions = with_long_branches(instructions, self._references)
        self.callees = call_targets(self.instructions, self._references)

    def readable(self) -> list[str]:
        """With each instruction's address, and its source line if that is known."""
        shown = []
        for instruction, line in self._lines():
            if not line.text:
                shown.append(line.show(line.label))
                continue
            if instruction.source:
                shown.append(f"; {printable(instruction.source)}")
            shown.append(f"{line.show(line.label):<71} // {instruction.address:X}")
        return shown

    def comparable(self) -> list[ListingLine]:
        return [line for _, line in self._lines()]

    def _lines(self) -> Iterator[tuple[Instruction, ListingLine]]:
        within = {address: each for each in self._references for address in range(each.start, each.end, 4)}
        for each in self.instructions:
            if each.address in self._labels:
                yield each, ListingLine("", self._labels[each.address])
            text, label = printable(f"{each.mnemonic} {each.operands}".rstrip()), self._labels.get(each.target)
            if label is not None:
                text = f"{text}  ->" if each.address in self.callees else each.mnemonic
            elif each.address in self.callees:
                text = f"{text}  -> {self._name(self.callees[each.address])}"
            elif (reference := within.get(each.address)) and (addition := _ADDITION.fullmatch(each.mnemonic)):
                got = "@got" if reference.through_got else ""
                half = f"@{addition.lastgroup}" if addition.lastgroup else ""
                label = self._labels.get(reference.address)
                name = f" {self._name(reference.address)}{got}{half}" if label is None else ""
                text = f"{text.rpartition(', ')[0]},{name}"
            yield each, ListingLine(text, label)

    @cached_property
    def _labels(self) -> dict[int | None, int]:
        targets = {each.target for each in self.instructions}
        addresses = (each.address for each in self.instructions if each.address in targets)
        return {address: number for number, address in enumerate(addresses)}

    def _name(self, address: int) -> str:
        if symbol := self._addresses.symbol_at(address):
            offset = address - symbol.value
            return demangle(stable_name(symbol.name)) + (f"+{offset}" if offset else "")
        constant = self._addresses.constant_at(address)
        if _SHORT_TEXT.fullmatch(constant):
            return f'"{printable(constant.decode())}"'
        return f"constant.{fingerprint_of(constant).hex()[:8]}"
