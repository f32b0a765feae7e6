"""Finds which target a code object is really for, when its entry, header and note do not agree.

The loader believes the header, so a wrong one runs code on a GPU that it was not made for. A header is therefore
only filled in, or narrowed from "any" to on or off, which such code allows. The entry and the note may say anything,
and are made to follow it.
"""

from typing import NamedTuple

from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.code_object_writer import METADATA_VERSIONS
from hipcc_py.bundler.code_object.notes import noted_target
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.offload.bundle import Entry

from .options import RepairError

RELINK = "Run `hipcc-py repair --relink` with the program's objects and archives, or build it again."


class Identity(NamedTuple):
    target: TargetId | None  # None if we do not know the processor
    version: int


def identify(entry: Entry, code: CodeObject) -> Identity:
    version, label = _version(code), entry.target
    # The mode bits mean one thing up to version 3 and another after it.
    header = code.target if version == code.version else None
    noted = noted_targets(code)
    if header is None and code.mach and version == code.version:
        if label and label.processor in PROCESSORS:
            raise _unsafe(f"the entry says {label}, but the header names processor {code.mach:#x}, which is not known")
        return Identity(None, version)
    if header is None:
        return _from_other_witnesses(code, label, noted, version)
    if version < 4:  # such a header cannot say "any"
        return Identity(label if label and label.covers(header) else header, version)

    if label is None or label == header:
        return Identity(header, version)
    if narrowest := meet(header, label):
        return Identity(meet(narrowest, *noted) or narrowest, version)
    if noted and not meet(header, *noted):
        says = " and ".join(map(str, sorted(noted)))
        raise _unsafe(f"the entry says {label} and the note {says}, but the header says {header}")
    return Identity(header, version)


def meet(first: TargetId, *others: TargetId) -> TargetId | None:
    """The widest target that each of these covers, if there is one."""
    common = [each for each in first.refinements() if all(other.covers(each) for other in others)]
    return min(common, key=lambda each: len(each.modes), default=None)


def noted_targets(code: CodeObject) -> set[TargetId]:
    return {target for target in map(noted_target, code.metadata) if target and target.processor in PROCESSORS}


def _version(code: CodeObject) -> int:
    """A header that was left blank reads as version 2, which has no such notes."""
    if code.version > 2 or not code.metadata:
        return code.version
    stated = code.metadata[0].get("amdhsa.version")
    return next((version for version, each in METADATA_VERSIONS.items() if each == stated), code.version)


def _from_other_witnesses(code: CodeObject, label: TargetId | None, noted: set[TargetId], version: int) -> Identity:
    witnesses = sorted(noted) or ([label] if label else [])
    target = meet(*witnesses) if witnesses else None
    if target is None or target.processor not in PROCESSORS or version < 4:
        raise _unsafe("the header is blank, and nothing else says what it must be")
    processor = PROCESSORS[target.processor]
    if code.mach not in (0, processor.mach):
        raise _unsafe(f"the header names processor {code.mach:#x}, which is not {processor.name}")
    if processor.wavefront == 64 and any(kernel.get(".wavefront_size") == 32 for kernel in code.kernels):
        raise _unsafe(f"the header is blank, and its kernels have 32 lanes, which {processor.name} cannot run")
    return Identity((label and meet(target, label)) or target, max(version, 6 if processor.members else 0))


def _unsafe(cause: str) -> RepairError:
    return RepairError(f"{cause}, so relabelling it would be unsafe. {RELINK}")
