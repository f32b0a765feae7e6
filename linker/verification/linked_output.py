"""Checks what the host linker made of the device code."""

import re
from collections.abc import Iterator
from itertools import accumulate

from hipcc_py.bundler.base.binary import Chunks
from hipcc_py.bundler.check.check import check_binary
from hipcc_py.bundler.check.faults import wrapper_fault
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import Image
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.host import wrappers

_PIECE = 1 << 24  # bytes compared at a time


def holds_bundle(data: memoryview, bundle: Chunks, hint: int) -> bool:
    """Whether the bundle's bytes are in the file. A linker script may have put them in any section."""
    starts = (match.start() for match in re.compile(re.escape(bytes(bundle[0]))).finditer(data, hint))
    parts = [memoryview(chunk)[at : at + _PIECE] for chunk in bundle for at in range(0, len(chunk), _PIECE)]
    pieces = list(zip(accumulate(map(len, parts), initial=0), parts, strict=False))
    # Views compare byte by byte, bytes by memcmp.
    return any(all(bytes(data[at + to :][: len(piece)]) == bytes(piece) for to, piece in pieces) for at in starts)


def stray_wrappers(file: elf.Elf) -> Iterator[str]:
    if file.header.type == elf.ET_REL or not file.section(wrappers.SECTION):
        return
    found = (wrapper_fault(wrapper, file.data) for wrapper in wrappers.read_wrappers(Image(file)))
    yield from (each.cause for each in found if each and each.kind != "unlinked")  # a later link may define the bundle


def missing_names(data: memoryview, name: str) -> list[Finding]:
    """What `check` says of the names that a linked file registers."""
    return [finding for finding in check_binary(Binary(data, name)) if finding.symbol]
