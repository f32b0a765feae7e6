"""Decodes the x86-64 instructions that HIP's constructors are made of."""

import re
from collections.abc import Collection, Iterable, Iterator

from .walk import FIRST_SLOT, Registers, UnknownInstruction, Walk, assign, loaded_from

_RCX, _RSP, _RBP, _RDI, _R9 = 1, 4, 5, 7, 9
_LONGEST = 24  # bytes of an instruction or a stub
_UNWINDING = -1  # no register: it is set while the last instruction gave the stack back

_MODRM = (
    rb"(?:[\xc0-\xff]|[\x05\x0d\x15\x1d\x25\x2d\x35\x3d].{4}"  # a register; relative to rip
    rb"|[\x04\x0c\x14\x1c\x24\x2c\x34\x3c](?:\x25.{4}|.)|[\x00-\x3f]"  # no displacement
    rb"|[\x44\x4c\x54\x5c\x64\x6c\x74\x7c]..|[\x40-\x7f]."  # one byte of it
    rb"|[\x84\x8c\x94\x9c\xa4\xac\xb4\xbc].{5}|[\x80-\xbf].{4})"  # four bytes
)
_VECTOR = rb"(?:\x0f|\xc5.|\xc4..|\x62...)[\x10\x11\x1f\x28\x29\x57\x6f\x7f\xef]"
_INSTRUCTION = re.compile(
    rb"[\x64\x66\x67\x2e\xf0\xf2\xf3]{0,8}(?P<rex>[\x40-\x4f])?(?:"
    rb"(?P<push>[\x50-\x57]|\x6a.|\x68.{4})"
    rb"|(?P<inert>\x90|[\xfe\xff]\x05.{4}|\xc6\x05.{5}|\x0f\x1e\xfa|\xc5\xf8\x77"
    rb"|(?:%(vector)b|[\x39\x3b\x84\x85])%(modrm)b)"
    rb"|(?P<pop>[\x58-\x5f])"
    rb"|(?P<constant>(?<=[\x48\x49])[\xb8-\xbf].{8}|[\xb8-\xbf].{4})"
    rb"|(?P<move>[\x01\x03\x31\x89\x8b\x8d]%(modrm)b)"
    rb"|(?P<update>\x83%(modrm)b.|[\x81\xc7]%(modrm)b.{4})"
    rb"|(?P<call>\xe8.{4})"
    rb"|(?P<indirect>\xff(?=[\x10-\x17\x20-\x27\x50-\x57\x90-\x97\xd0-\xd7\xe0-\xe7])%(modrm)b)"
    rb"|(?P<branch>[\x70-\x7f].|\x0f[\x80-\x8f].{4})|(?P<jump>\xeb.|\xe9.{4})|(?P<end>[\xc3\xcc]|\x0f\x0b)"
    rb")" % {b"vector": _VECTOR, b"modrm": _MODRM},
    re.DOTALL,
)
# A stub of the PLT: `endbr64` and mold's `mov r11d, index` if any, then `jmp [rip + slot]`.
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb.{4})?\xf2?\xff\x25(.{4})", re.DOTALL)
_LEA_RCX = re.compile(rb"\x48\x8d\x0d(?=(.{4}))", re.DOTALL)
_LEA_SIZE = 7


class SystemVWalk(Walk):
    FIRST_ARGUMENT, FOURTH_ARGUMENT = _RDI, _RCX
    CALLEE_SAVED: tuple[int, ...] = (3, 5, 12, 13, 14, 15)

    def slot_of_stub(self, address: int) -> int | None:
        stub = _STUB.match(self.image.at(address, _LONGEST))
        return address + stub.end() + _number(stub[1]) if stub else None

    def step(self, address: int, registers: Registers) -> int | None:
        if (match := _INSTRUCTION.match(self.image.at(address, _LONGEST))) is None:
            raise UnknownInstruction
        kind, after = match.lastgroup or "", address + match.end()
        if kind == "inert":
            return after
        code, rex = match[kind], match["rex"][0] if match["rex"] else 0
        was_unwinding = registers.pop(_UNWINDING, 0)
        if kind == "push":
            _forget_stack(registers)
        elif kind == "pop":
            _forget_stack(registers)
            assign(registers, _extended(code[0], rex), None)
            registers[_UNWINDING] = 1
        elif kind == "constant":
            registers[_extended(code[0], rex)] = _number(code[1:])
        elif kind == "move":
            self._move(code, rex, after, registers)
        elif kind == "update":
            _update(code, rex, registers)
        elif kind == "call":
            self.call(after + _number(code[1:]), registers)
        elif kind == "indirect":
            operand = _operand(code, rex, after, registers)
            self.call(operand if code[1] >= 0xC0 else loaded_from(operand), registers)
            return after if code[1] >> 3 & 7 == 2 else None
        elif kind == "branch":
            self.branch(after + _number(code[2:] if code[0] == 0x0F else code[1:]), registers)
        elif kind == "jump" and not was_unwinding:
            return after + _number(code[1:])
        elif kind == "jump":  # a tail call
            self.call(after + _number(code[1:]), registers)
            return None
        else:
            return None
        return after

    def _move(self, code: bytes, rex: int, after: int, registers: Registers) -> None:
        """`mov`, `lea`, `add` or `xor`."""
        opcode, modrm = code[:2]
        register, operand = _extended(modrm >> 3, rex >> 2), _operand(code, rex, after, registers)
        other = _extended(modrm, rex) if modrm >= 0xC0 else None
        slot = _stack_slot(code, rex)
        if opcode == 0x8B and slot:
            assign(registers, register, registers.get(slot))
        elif opcode == 0x89 and slot:
            assign(registers, slot, registers.get(register))
        elif opcode == 0x8D:
            assign(registers, register, operand)
        elif opcode == 0x8B:
            assign(registers, register, loaded_from(operand) if other is None else operand)
        elif opcode == 0x03:
            assign(registers, register, None if other is None else _sum(registers.get(register), operand))
        elif other is not None:
            results = {0x89: registers.get(register), 0x01: _sum(registers.get(register), operand)}
            assign(registers, other, results.get(opcode))


class WindowsWalk(SystemVWalk):
    FIRST_ARGUMENT, FOURTH_ARGUMENT = _RCX, _R9
    CALLEE_SAVED = (3, 5, 6, 7, 12, 13, 14, 15)


def loads_of_rcx(code: Iterable[tuple[int, memoryview]], wanted: Collection[int]) -> Iterator[int]:
    """Where code, given with its address, makes one of the wanted addresses the first argument of a Windows call."""
    for address, contents in code:
        for match in _LEA_RCX.finditer(contents):
            if address + match.start() + _LEA_SIZE + _number(match[1]) in wanted:
                yield address + match.start()


def _update(code: bytes, rex: int, registers: Registers) -> None:
    """An operation with a constant, such as `mov`, `add` or `cmp`."""
    opcode, modrm = code[:2]
    is_comparison = opcode != 0xC7 and modrm >> 3 & 7 == 7
    if modrm >= 0xC0 and not is_comparison:
        register = _extended(modrm, rex)
        assign(registers, register, _number(code[2:]) if opcode == 0xC7 else None)
        if register == _RSP:
            _forget_stack(registers)
            if modrm >> 3 & 7 == 0:  # add
                registers[_UNWINDING] = 1


def _forget_stack(registers: Registers) -> None:
    """Once rsp has moved, the same distance from it is another slot."""
    for slot in [each for each in registers if each >= FIRST_SLOT and each % 2]:
        del registers[slot]


def _operand(code: bytes, rex: int, after: int, registers: Registers) -> int | None:
    """The value of the register that an instruction's ModRM byte names, or the address of the memory."""
    modrm = code[1]
    if modrm >= 0xC0:
        return registers.get(_extended(modrm, rex))
    if modrm & 0xC7 == 0x05:
        return after + _number(code[2:])
    if modrm & 7 != _RSP:
        return _sum(registers.get(_extended(modrm, rex)), _number(code[2:]))
    sib = code[2]
    if sib >= 0x40 or (modrm < 0x40 and sib & 7 == 5):  # scaled, or without a base
        return None
    index = _extended(sib >> 3, rex >> 1)
    return _sum(registers.get(_extended(sib, rex)), 0 if index == _RSP else registers.get(index), _number(code[3:]))


def _stack_slot(code: bytes, rex: int) -> int | None:
    """For memory at a distance from rsp or rbp, where unoptimised code keeps its values. Those by rsp are odd."""
    modrm = code[1]
    if rex & 3 or modrm >= 0xC0 or modrm & 0xC7 == 0x05:
        return None
    if modrm & 7 == _RBP:
        return FIRST_SLOT + 2 * abs(_number(code[2:]))
    return FIRST_SLOT + 2 * abs(_number(code[3:])) + 1 if modrm & 7 == _RSP and code[2] == 0x24 else None


def _extended(field: int, rex: int) -> int:
    """A register's number: three bits of a field, and one of the REX prefix."""
    return field & 7 | (rex & 1) << 3


def _sum(*terms: int | None) -> int | None:
    return None if None in terms else sum(filter(None, terms))


def _number(field: bytes) -> int:
    return int.from_bytes(field, "little", signed=True)
