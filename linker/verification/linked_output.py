"""Checks what the host linker made of the device code."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate

from hipcc_py.bundler.base.binary import Chunks
from hipcc_py.bundler.check.check import Check
from hipcc_py.bundler.check.findings import KINDS, finding
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.linker.inputs.objects import InputFile

from . import link_findings
from .offenders import Offence

_PIECE = 1 << 24  # bytes compared at a time


def holds_bundle(output: Binary, bundle: Chunks) -> bool:
    """Whether the bundle's bytes are in the file. A linker script may have put them in any section."""
    section = output.host and output.host.section(FAT_BINARY_SECTION)
    data, hint = output.data, section.offset if section else 0
    starts = (match.start() for match in re.compile(re.escape(bytes(bundle[0]))).finditer(data, hint))
    parts = [memoryview(chunk)[at : at + _PIECE] for chunk in bundle for at in range(0, len(chunk), _PIECE)]
    pieces = list(zip(accumulate(map(len, parts), initial=0), parts, strict=False))
    # Views compare byte by byte, bytes by memcmp.
    return any(all(bytes(data[at + to :][: len(piece)]) == bytes(piece) for to, piece in pieces) for at in starts)


def findings_of_check(
    check: Check, noted_kinds: Collection[str], noted_names: Collection[str], bitcode: Sequence[InputFile]
) -> Iterator[Offence]:
    """What `check` finds in the output, and the link has not seen in its inputs. `bitcode` hides its names there."""
    for each in check.run():
        if each.symbol and each.symbol not in noted_names:
            owner = next((file for file in bitcode if each.symbol in file.host_symbols().defined), None)
            offender = each._replace(file=owner.name if owner else each.file).with_place
            # With its kind's severity, as the link's targets are no GPUs that `check` was asked about.
            heading = finding(each.kind, "the output registers what its device code lacks:", cure=each.cure)
            if each.kind == "lost" and owner and each.cure == KINDS["lost"].cure:
                heading = link_findings.ON_NO_TARGET if owner.units or not owner.registers else link_findings.HOST_ONLY
            yield heading, offender
        elif not each.symbol and each.severity == "error" and each.kind not in noted_kinds:
            yield link_findings.of_bundle(each)._replace(cure=each.cure), each.with_place
