"""Reads from the machine code of a linked x86-64 file what its constructors register.

Clang gives each translation unit a constructor that is a straight run of calls with constant arguments:
`__hipRegisterFatBinary(wrapper)`, then one call per kernel and variable. Its address is in `.init_array` even in
a stripped file. We follow the few instructions that such code is made of and stop at any other, so a name may be
missed, but none is made up.
"""

import re
from collections.abc import Collection, Iterator

from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import DT_INIT_ARRAY, DT_INIT_ARRAYSZ, WORD, Image

from .registrations import REGISTRARS, Registration

_RCX, _RDI = 1, 7
_CALLEE_SAVED = (3, 5, 12, 13, 14, 15)
_REGISTER_FAT_BINARY = "__hipRegisterFatBinary"
_PROLOGUE_LENGTH = 64  # instructions; a HIP constructor has named its wrapper by then

_MODRM = (
    rb"(?:[\xc0-\xff]|[\x05\x0d\x15\x1d\x25\x2d\x35\x3d].{4}"  # a register; relative to rip
    rb"|[\x04\x0c\x14\x1c\x24\x2c\x34\x3c](?:\x25.{4}|.)|[\x00-\x3f]"  # no displacement
    rb"|[\x44\x4c\x54\x5c\x64\x6c\x74\x7c]..|[\x40-\x7f]."  # one byte of it
    rb"|[\x84\x8c\x94\x9c\xa4\xac\xb4\xbc].{5}|[\x80-\xbf].{4})"  # four bytes
)
_VECTOR = rb"(?:\x0f|\xc5.|\xc4..|\x62...)[\x10\x11\x1f\x28\x29\x57\x6f\x7f\xef]"
_INSTRUCTION = re.compile(
    rb"[\x64\x66\x67\x2e\xf2\xf3]{0,8}(?P<rex>[\x40-\x4f])?(?:"
    rb"(?P<inert>[\x50-\x57\x90]|\x6a.|\x68.{4}|\xff\x05.{4}|\x0f\x1e\xfa|\xc5\xf8\x77|(?:%b|[\x39\x3b\x84\x85])%b)"
    rb"|(?P<pop>[\x58-\x5f])"
    rb"|(?P<constant>(?<=[\x48\x49])[\xb8-\xbf].{8}|[\xb8-\xbf].{4})"
    rb"|(?P<move>[\x31\x89\x8b\x8d]%b)"
    rb"|(?P<update>\x83%b.|[\x81\xc7]%b.{4})"
    rb"|(?P<call>\xe8.{4})|(?P<indirect>\xff[\x15\x25].{4}|\xff[\xd0-\xd7])"
    rb"|(?P<branch>[\x70-\x7f].|\x0f[\x80-\x8f].{4})|(?P<jump>\xeb.|\xe9.{4})"
    rb")" % (_VECTOR, _MODRM, _MODRM, _MODRM, _MODRM),
    re.DOTALL,
)
# A stub of the PLT: `endbr64` and mold's `mov r11d, index` if any, then `jmp [rip + slot]`.
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb.{4})?\xf2?\xff\x25(.{4})", re.DOTALL)

Registers = dict[int, int]


def registered_by_constructors(image: Image, wrappers: Collection[int]) -> Iterator[tuple[int, Registration]]:
    """Each registration, with the address of the wrapper that it is made for."""
    if image.elf.header.machine != elf.EM_X86_64 or not wrappers:
        return
    start, size = image.tags.get(DT_INIT_ARRAY, 0), image.tags.get(DT_INIT_ARRAYSZ, 0)
    slots = range(start, start + len(image.at(start, size)) // WORD.size * WORD.size, WORD.size)
    imports, visited = image.imports("__hipRegister"), set[int]()
    for pointer in image.pointers(slots).values():
        walk = _Walk(image, imports, visited)
        walk.follow(pointer.address or 0)
        if walk.wrapper in wrappers:
            yield from ((walk.wrapper, each) for each in walk.registrations)


class _Walk:
    """Every path through one constructor, with the registers that hold a known constant."""

    def __init__(self, image: Image, imports: dict[int, str], visited: set[int]) -> None:
        self._image, self._imports, self._visited = image, imports, visited
        self._paths: list[tuple[int, Registers]] = []
        self._helpers: list[int] = []
        self._steps = 0
        self.wrapper = 0
        self.registrations: list[Registration] = []

    def follow(self, address: int) -> None:
        self._run_all(address)
        # Unless it was inlined, the calls are in `__hip_register_globals`.
        for helper in list(self._helpers) if self.wrapper and not self.registrations else ():
            self._run_all(helper)

    def _run_all(self, address: int) -> None:
        self._paths = [(address, {})]
        while self._paths:
            self._run(*self._paths.pop())

    def _run(self, address: int, registers: Registers) -> None:
        offset = self._image.offset_of(address)
        if offset is None:
            return
        bias = address - offset
        while offset not in self._visited and (match := _INSTRUCTION.match(self._image.data, offset)):
            self._visited.add(offset)
            self._steps += 1
            if self._steps > _PROLOGUE_LENGTH and not self.wrapper:
                return
            offset, kind = match.end(), match.lastgroup or ""
            if kind != "inert" and not self._execute(kind, match, offset + bias, registers):
                return

    def _execute(self, kind: str, match: "re.Match[bytes]", after: int, registers: Registers) -> bool:
        """Apply one instruction, and say whether the next one follows it."""
        code, rex = match[kind], match["rex"][0] if match["rex"] else 0
        if kind in ("pop", "constant"):
            _assign(registers, code[0] & 7 | (rex & 1) << 3, _number(code[1:]) if kind == "constant" else None)
        elif kind == "move":
            _move(code, rex, after, registers)
        elif kind == "update":
            is_comparison = code[0] != 0xC7 and code[1] >> 3 & 7 == 7
            if code[1] >= 0xC0 and not is_comparison:
                _assign(registers, code[1] & 7 | (rex & 1) << 3, _number(code[2:]) if code[0] == 0xC7 else None)
        elif kind == "call":
            self._call(after + _number(code[1:]), registers)
        elif kind == "indirect" and len(code) == 2:
            self._call(registers.get(code[1] & 7 | (rex & 1) << 3, 0), registers)
        elif kind == "indirect":
            self._register(self._imports.get(after + _number(code[2:]), ""), registers)
            return code[1] == 0x15
        else:
            self._paths.append((after + _number(code[2:] if code[0] == 0x0F else code[1:]), dict(registers)))
            return kind == "branch"
        return True

    def _call(self, address: int, registers: Registers) -> None:
        stub = _STUB.match(self._image.at(address, 24))
        if stub is None:
            self._helpers.append(address)
        self._register(self._imports.get(address + stub.end() + _number(stub[1]), "") if stub else "", registers)

    def _register(self, function: str, registers: Registers) -> None:
        if function == _REGISTER_FAT_BINARY:
            self.wrapper = registers.get(_RDI, 0)
        elif function in REGISTRARS and _RCX in registers and (name := self._image.string_at(registers[_RCX])):
            self.registrations.append(Registration(name, REGISTRARS[function]))
        for register in [each for each in registers if each not in _CALLEE_SAVED]:
            del registers[register]


def _move(code: bytes, rex: int, after: int, registers: Registers) -> None:
    """`mov`, `lea` or `xor`, between a register and a register or memory."""
    opcode, modrm = code[:2]
    register, other = modrm >> 3 & 7 | (rex & 4) << 1, modrm & 7 | (rex & 1) << 3 if modrm >= 0xC0 else -1
    if opcode == 0x8D:
        _assign(registers, register, after + _number(code[2:]) if modrm & 0xC7 == 0x05 else None)
    elif opcode == 0x8B:
        _assign(registers, register, registers.get(other))
    elif other >= 0:
        _assign(registers, other, registers.get(register) if opcode == 0x89 else None)


def _assign(registers: Registers, register: int, value: int | None) -> None:
    if value is None:
        registers.pop(register, None)
    else:
        registers[register] = value


def _number(field: bytes) -> int:
    return int.from_bytes(field, "little", signed=True)
