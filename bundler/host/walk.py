"""Follows every path through one constructor, with the registers that hold a known constant.

A subclass for each processor decodes the instructions.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from hipcc_py.bundler.base.address_space import AddressSpace

from .registrations import REGISTRARS, Registration

Registers = dict[int, int]
FIRST_SLOT = 32  # the numbers from here on stand for slots of the stack

_REGISTER_FAT_BINARY = "__hipRegisterFatBinary"
_LOADED = 1 << 80  # far from any address
_MOST_KNOWN = 256  # values; each branch copies them
_PROLOGUE_LENGTH = 64  # instructions; a HIP constructor has called the runtime by then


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
        """None is a function that we cannot tell."""
        function = ""
        if address is not None:
            is_loaded = address > _LOADED // 2
            slot = address - _LOADED if is_loaded else self.slot_of_stub(address)
            function = self.imports.get(slot or 0, "")
            if not function and (is_loaded or slot is None):
                self._helpers.append(address)
        if function == _REGISTER_FAT_BINARY:
            self.wrapper = registers.get(self.FIRST_ARGUMENT, 0)
        elif function in REGISTRARS and (name := self.image.string_at(registers.get(self.FOURTH_ARGUMENT, -1))):
            self.registrations.append(Registration(name, REGISTRARS[function]))
        elif function or (address is None and self.wrapper):
            self._missed_a_name = True
        for register in [each for each in registers if each < FIRST_SLOT and each not in self.CALLEE_SAVED]:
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
            if self._steps > _PROLOGUE_LENGTH and not (self.wrapper or self.registrations):
                return
            if len(registers) > _MOST_KNOWN:
                raise UnknownInstruction
            address = self.step(address, registers)


def loaded_from(address: int | None) -> int | None:
    """Stands for what is stored at an address. That may be a function which the loader puts there."""
    return None if address is None else _LOADED + address


def assign(registers: Registers, register: int, value: int | None) -> None:
    if value is None:
        registers.pop(register, None)
    else:
        registers[register] = value
