"""What a bundle holds, needs and gets wrong: the part of verification that a compile shares with a link."""

from typing import NamedTuple

from hipcc_py.bundler.base.errors import FormatError, printable
from hipcc_py.bundler.check import faults
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.offload.bundle import Bundle

Provided = dict[TargetId, set[str]]  # the kernels and variables of a bundle's code objects


class Examination(NamedTuple):
    causes: list[str]  # of failure to load
    needs: set[faults.Requirement]
    provided: Provided


def examine(bundle: Bundle) -> Examination:
    causes = [fault.cause for fault in faults.bundle_faults(bundle)]
    needs = set(faults.compression_requirements(bundle))
    provided: Provided = {}
    for entry in bundle.entries:
        if entry.kind == "host" or "spirv" in entry.id:
            continue
        label = entry.target or printable(entry.id)
        try:
            code = CodeObject(entry.payload)
            causes += [f"{label}: {fault.cause}" for fault in faults.code_object_faults(entry, code)]
            needs.update(faults.entry_requirements(entry.target, code.version))
            if entry.target:
                provided[entry.target] = code.provided
        except FormatError as error:
            causes.append(f"{label}: {error}")
    return Examination(causes, needs, provided)
