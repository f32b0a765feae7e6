"""Follows every path through one constructor, with the registers that hold a known constant.

A subclass for each processor decodes the instructions.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from hipcc_py.bundler.base.address_space import AddressSpace

from .registrations import REGISTRARS, Registration

Registers = dict[int, int]

_REGISTER_FAT_BINARY = "__hipRegisterFatBinary"
_PROLOGUE_LENGTH = 64  # instructions; a HIP constructor has named its wrapper by then


class UnknownInstruction(Exception):
    pass


class Walk(ABC):
    FIRST_ARGUMENT: int
    FOURTH_ARGUMENT: int  # every registrar takes the device's name there
    CALLEE_SAVED: tuple[int, ...]

    def __init__(self, image: AddressSpace, imports: Mapping[int, str], visited: set[int]) -> None:
        """`imports` are the slots of the runtime's functions. The walks of one file share `visited`."""
        self.image, self.imports, self._visited = image, imports, visited
        self._paths: list[tuple[int, Registers]] = []
        self._helpers: list[int] = []
        self._steps = 0
        self._missed_a_name = False
        self.wrapper = 0
        self.registrations: list[Registration] = []

    def follow(self, address: int) -> bool:
        """Says whether every name was read."""
        is_whole = self._run_function(address)
        if self.wrapper and not self.registrations:
            # Unless it was inlined, the calls are in `__hip_register_globals`.
            others_are_whole = True
            for helper in list(self._helpers):
                helper_is_whole = self._run_function(helper)
                if self.registrations:
                    return is_whole and helper_is_whole and not self._missed_a_name
                others_are_whole &= helper_is_whole
            is_whole &= others_are_whole
        return is_whole and not self._missed_a_name

    @abstractmethod
    def step(self, address: int, registers: Registers) -> int | None:
        """Apply one instruction. Gives the address of the next, or None where the path ends."""

    @abstractmethod
    def slot_of_stub(self, address: int) -> int | None:
        """The import through which the code at this address jumps, if that is all it does."""

    def branch(self, address: int, registers: Registers) -> None:
        self._paths.append((address, dict(registers)))

    def call(self, address: int | None, registers: Registers) -> None:
        """`address` is that of a function or of an import's slot. None is a function that we cannot tell."""
        if address is not None and address not in self.imports:
            slot = self.slot_of_stub(address)
            if slot is None:
                self._helpers.append(address)
            address = slot or address
        function = self.imports.get(address or 0, "")
        if function == _REGISTER_FAT_BINARY:
            self.wrapper = registers.get(self.FIRST_ARGUMENT, 0)
        elif function in REGISTRARS and (name := self.image.string_at(registers.get(self.FOURTH_ARGUMENT, -1))):
            self.registrations.append(Registration(name, REGISTRARS[function]))
        elif function or (address is None and self.wrapper):
            self._missed_a_name = True
        for register in [each for each in registers if each not in self.CALLEE_SAVED]:
            del registers[register]

    def _run_function(self, address: int) -> bool:
        self._paths, is_whole = [(address, {})], True
        while self._paths:
            try:
                self._run_path(*self._paths.pop())
            except UnknownInstruction:
                is_whole = False
        return is_whole

    def _run_path(self, start: int, registers: Registers) -> None:
        address: int | None = start
        while address is not None and address not in self._visited:
            self._visited.add(address)
            self._steps += 1
            if self._steps > _PROLOGUE_LENGTH and not self.wrapper:
                return
            address = self.step(address, registers)


def assign(registers: Registers, register: int, value: int | None) -> None:
    if value is None:
        registers.pop(register, None)
    else:
        registers[register] = value
