"""Decodes the AArch64 instructions that HIP's constructors are made of."""

from .walk import Registers, UnknownInstruction, Walk, assign, loaded_from

_SIZE = 4
_SP = 31  # or the zero register
_UNWINDING = -1  # no register: it is set once the link register has been restored
_LINK_REGISTER = 30
_LONGEST_STUB = 6  # instructions


class Aarch64Walk(Walk):
    FIRST_ARGUMENT, FOURTH_ARGUMENT = 0, 3
    CALLEE_SAVED = tuple(range(19, 30))

    def slot_of_stub(self, address: int) -> int | None:
        """A stub of the PLT loads x17 from its slot, puts the slot's address in x16, and branches."""
        registers: Registers = {}
        for at in range(address, address + _LONGEST_STUB * _SIZE, _SIZE):
            word = self._word(at)
            if word == 0xD61F0220:  # br x17
                return registers.get(16, 0)
            if not (_is_hint(word) or self._compute(word, at, registers)):
                break
        return None

    def step(self, address: int, registers: Registers) -> int | None:
        word = self._word(address)
        if word >> 26 == 0b100101:  # bl
            self.call(address + _SIZE * _signed(word, 26), registers)
        elif word >> 26 == 0b000101 and _UNWINDING not in registers:  # b
            return address + _SIZE * _signed(word, 26)
        elif word >> 26 == 0b000101:  # a tail call
            self.call(address + _SIZE * _signed(word, 26), registers)
            return None
        elif word & 0xFFDFFC1F == 0xD61F0000:  # br, blr
            self.call(registers.get(word >> 5 & 31), registers)
            return address + _SIZE if word >> 21 & 1 else None
        elif word in (0xD65F03C0, 0xD65F0BFF, 0xD65F0FFF):  # ret, retaa, retab
            return None
        elif word >> 25 & 0x3F == 0b011010 or word >> 24 == 0x54:  # cbz, cbnz, b.cond
            self.branch(address + _SIZE * _signed(word >> 5, 19), registers)
        elif not (_is_hint(word) or self._compute(word, address, registers)):
            raise UnknownInstruction
        return address + _SIZE

    def _word(self, address: int) -> int:
        return int.from_bytes(self.image.at(address, _SIZE), "little")

    def _compute(self, word: int, address: int, registers: Registers) -> bool:
        """Apply an instruction that does not branch, and say whether it was one."""
        target, base, immediate = word & 31, registers.get(word >> 5 & 31), word >> 10 & 0xFFF
        value = None
        if word >> 24 & 0x1F == 0x10:  # adr, adrp
            distance = _signed(word >> 5, 19) << 2 | word >> 29 & 3
            value = (address & ~0xFFF) + (distance << 12) if word >> 31 else address + distance
        elif word >> 22 == 0x244 and base is not None:  # add
            value = base + immediate
        elif word & 0xFFE0FFE0 == 0xAA0003E0:  # mov
            value = registers.get(word >> 16 & 31)
        elif word >> 22 == 0x3E5 and base is not None:  # ldr
            value = loaded_from(base + 8 * immediate)
        elif word >> 25 & 0b101 == 0b100:
            _load_or_store(word, registers)
            return True
        elif word >> 26 & 7 != 0b100 and word >> 25 & 0b101 != 0b101:  # no other arithmetic either
            return False
        if target != _SP:
            assign(registers, target, value)
        return True


def _load_or_store(word: int, registers: Registers) -> None:
    """What is loaded is not known. Nor is a base register that may have been moved on."""
    is_pair, is_vector = word >> 27 & 7 == 0b101, word >> 26 & 1
    is_load = word >> 22 & (1 if is_pair else 3) or word >> 28 & 3 == 0b01
    if is_load and not is_vector:
        loaded = {word & 31, word >> 10 & 31} if is_pair else {word & 31}
        for register in loaded:
            assign(registers, register, None)
        if _LINK_REGISTER in loaded:
            registers[_UNWINDING] = 1
    has_plain_offset = word >> 23 & 3 == 0b10 if is_pair else word >> 24 & 1
    if not has_plain_offset:
        assign(registers, word >> 5 & 31, None)


def _is_hint(word: int) -> bool:
    """`nop`, and the instructions of branch protection."""
    return word & 0xFFFFF01F == 0xD503201F


def _signed(field: int, width: int) -> int:
    field &= (1 << width) - 1
    return field - (field >> width - 1 << width)
