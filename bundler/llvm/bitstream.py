"""Reads LLVM's bitstream container.

A stream is a tree of blocks that hold records, which are lists of numbers packed at the bit level.
A block may define abbreviations: shorter encodings for its records. Every block states its length,
so the ones that we do not need, which are nearly all, cost nothing to skip.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.binary import align_up, cut
from hipcc_py.bundler.base.errors import FormatError

_MAGIC_SIZE = 4
_END_BLOCK, _ENTER_SUBBLOCK, _DEFINE_ABBREV, _UNABBREV_RECORD = range(4)
_LITERAL, _FIXED, _VBR, _ARRAY, _CHAR6, _BLOB = range(6)
_SETBID = 1
_CHAR6_ALPHABET = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._"

_Operand = tuple[int, int]  # an encoding, and its width or literal value
Abbreviation = list[_Operand]


class Block(NamedTuple):
    id: int
    abbreviation_width: int
    body: memoryview


class Record(NamedTuple):
    code: int
    values: list[int]
    blob: memoryview | None = None


class _Cursor:
    """A cursor that keeps the next few dozen bytes in one integer."""

    def __init__(self, data: memoryview, offset: int = 0) -> None:
        self.data, self.loaded = data, offset
        self.window = self.available = 0

    def fixed(self, width: int) -> int:
        if self.available < width:
            chunk = self.data[self.loaded : self.loaded + 32]
            self.window |= int.from_bytes(chunk, "little") << self.available
            self.available += 8 * len(chunk)
            self.loaded += len(chunk)
            if self.available < width:
                raise FormatError("the bitcode is cut off")
        value = self.window & ((1 << width) - 1)
        self.window >>= width
        self.available -= width
        return value

    def vbr(self, width: int) -> int:
        more = 1 << (width - 1)
        chunk = self.fixed(width)
        value, shift = chunk & (more - 1), 0
        while chunk & more:
            chunk, shift = self.fixed(width), shift + width - 1
            if shift > 64:
                raise FormatError("a number in the bitcode is longer than 64 bits")
            value |= (chunk & (more - 1)) << shift
        return value

    def length(self) -> int:
        """A count of things to come, each at least a bit long."""
        count = self.vbr(6)
        if count > 8 * (len(self.data) - self.loaded) + self.available:
            raise FormatError("a record in the bitcode is longer than its block")
        return count

    def skip(self, count: int) -> None:
        self.loaded, rest = divmod(8 * self.loaded - self.available + count, 8)
        self.window = self.available = 0
        self.fixed(rest)

    def words(self, size: int) -> memoryview:
        """`size` whole bytes, between 32-bit boundaries."""
        start = align_up(8 * self.loaded - self.available, 32) // 8
        self.loaded, self.window, self.available = start + align_up(size, 4), 0, 0
        return cut(self.data, start, size, "a block of the bitcode")

    def block(self) -> Block:
        block_id, width = self.vbr(8), self.vbr(4)
        if not 2 <= width <= 32:
            raise FormatError("a block of the bitcode has an impossible header")
        return Block(block_id, width, self.words(4 * int.from_bytes(self.words(4), "little")))


def top_blocks(data: memoryview, start: int = 0) -> Iterator[tuple[Block, int]]:
    """The blocks that follow the magic number at `start`, each with its end."""
    offset = start + _MAGIC_SIZE
    while offset < len(data) and data[offset] & 3 == _ENTER_SUBBLOCK:
        bits = _Cursor(data[offset:])
        bits.fixed(2)
        block = bits.block()
        offset += bits.loaded
        yield block, offset


def read_strings(record: Record) -> list[bytes]:
    """The strings of a METADATA_STRINGS record, whose blob is their lengths and then their characters."""
    if len(record.values) != 2 or record.blob is None:
        raise FormatError("the bitcode's table of metadata strings is malformed")
    count, start = record.values
    lengths, strings = _Cursor(record.blob[:start]), []
    for _ in range(count):
        strings.append(bytes(cut(record.blob, start, size := lengths.vbr(6), "a metadata string")))
        start += size
    return strings


def shared_abbreviations(block_info: Block, block_id: int) -> list[Abbreviation]:
    """The abbreviations that a BLOCKINFO block gives to every block with this ID."""
    bits, subject, found = _Cursor(block_info.body), None, []
    while (kind := bits.fixed(block_info.abbreviation_width)) in (_DEFINE_ABBREV, _UNABBREV_RECORD):
        if kind == _UNABBREV_RECORD:
            code, values = bits.vbr(6), [bits.vbr(6) for _ in range(bits.length())]
            subject = values[:1] if code == _SETBID else subject
        elif (abbreviation := _read_abbreviation(bits)) and subject == [block_id]:
            found.append(abbreviation)
    return found


def read_block(block: Block, shared: Sequence[Abbreviation] = (), longest: int = 0) -> Iterator[Record | Block]:
    """The records of a block, and its sub-blocks unopened. With `longest`, longer arrays of characters are left out."""
    bits = _Cursor(block.body)
    abbreviations = list(shared)
    room = 8 * len(block.body)  # for operands: a literal one takes no bits, but a real record has few of those
    while (kind := bits.fixed(block.abbreviation_width)) != _END_BLOCK:
        if kind == _ENTER_SUBBLOCK:
            yield bits.block()
        elif kind == _DEFINE_ABBREV:
            abbreviations.append(_read_abbreviation(bits))
        elif kind == _UNABBREV_RECORD:
            code = bits.vbr(6)
            yield Record(code, [bits.vbr(6) for _ in range(bits.length())])
        elif kind - 4 < len(abbreviations):
            if (room := room - len(abbreviations[kind - 4])) < 0:
                raise FormatError("a block of the bitcode has more operands than bits")
            yield _read_abbreviated(bits, abbreviations[kind - 4], longest)
        else:
            raise FormatError("a record of the bitcode uses an abbreviation that is not defined")


def _read_abbreviation(bits: _Cursor) -> list[_Operand]:
    operands = []
    count = bits.vbr(5)
    if not 0 < count <= 64:
        raise FormatError("an abbreviation in the bitcode has an impossible length")
    for _ in range(count):
        if bits.fixed(1):
            operands.append((_LITERAL, bits.vbr(8)))
            continue
        encoding = bits.fixed(3)
        width = bits.vbr(5) if encoding in (_FIXED, _VBR) else 6
        if not _FIXED <= encoding <= _BLOB or width > 64 or (encoding, width) == (_VBR, 1):
            raise FormatError("an abbreviation in the bitcode has an unknown encoding")
        operands.append((encoding, width) if width else (_LITERAL, 0))
    return operands


def _read_abbreviated(bits: _Cursor, operands: list[_Operand], longest: int) -> Record:
    values: list[int] = []
    blob = None
    for position, operand in enumerate(operands):
        if operand[0] == _ARRAY and position and position == len(operands) - 2 and operands[-1][0] != _LITERAL:
            count, (encoding, width) = bits.length(), operands[-1]
            if 0 < longest < count and encoding == _FIXED:
                bits.skip(count * width)
            else:
                values += [_read_scalar(bits, operands[-1]) for _ in range(count)]
            break
        if operand[0] == _BLOB and position:
            blob = bits.words(bits.vbr(6))
        else:
            values.append(_read_scalar(bits, operand))
    return Record(values[0], values[1:], blob)


def _read_scalar(bits: _Cursor, operand: _Operand) -> int:
    encoding, width = operand
    if encoding == _LITERAL:
        return width
    if encoding == _FIXED:
        return bits.fixed(width)
    if encoding == _VBR:
        return bits.vbr(width)
    if encoding == _CHAR6:
        return _CHAR6_ALPHABET[bits.fixed(6)]
    raise FormatError("an abbreviation in the bitcode is malformed")
