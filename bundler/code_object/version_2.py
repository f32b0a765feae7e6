"""Reads code object version 2, whose metadata is YAML in a note of the owner `AMD`.

LLVM wrote it in one fixed layout, a key and a value to a line, which is all that this reads.
"""

import re
from struct import Struct
from typing import Any

from hipcc_py.bundler.base.binary import decode, unpack
from hipcc_py.bundler.gpu.processors import PROCESSORS, processor_name
from hipcc_py.bundler.gpu.targets import TargetId

OWNER, NT_AMD_HSA_ISA_VERSION, NT_AMD_HSA_METADATA = b"AMD\0", 3, 10

_ISA_VERSION = Struct("<4xIII")
_XNACK_TWINS = {"gfx901": "gfx900", "gfx903": "gfx902", "gfx905": "gfx904", "gfx907": "gfx906"}

# The keys of later versions, for those of version 2.
_NUMBERS = {
    "KernargSegmentSize": ".kernarg_segment_size",
    "GroupSegmentFixedSize": ".group_segment_fixed_size",
    "PrivateSegmentFixedSize": ".private_segment_fixed_size",
    "WavefrontSize": ".wavefront_size",
    "NumSGPRs": ".sgpr_count",
    "NumVGPRs": ".vgpr_count",
    "MaxFlatWorkGroupSize": ".max_flat_workgroup_size",
    "NumSpilledSGPRs": ".sgpr_spill_count",
    "NumSpilledVGPRs": ".vgpr_spill_count",
}


def read_target(note: memoryview) -> TargetId | None:
    """From the ISA note, as the oldest headers name no processor. It tells xnack alone, and only of these twins."""
    name = processor_name(*unpack(_ISA_VERSION, note, 0, "the ISA note"))
    if name in _XNACK_TWINS:
        return TargetId(_XNACK_TWINS[name], xnack="+")
    return TargetId(name, xnack="-" if name in _XNACK_TWINS.values() else "") if name in PROCESSORS else None


def read_kernels(note: memoryview) -> list[dict[str, Any]]:
    """Each kernel's metadata, as later versions spell it."""
    kernels = []
    for text in re.split(r"^  - Name: *", decode(note), flags=re.MULTILINE)[1:]:
        name = text.partition("\n")[0].strip("'\" ")
        found = dict(re.findall(r"^ {6}(\w+): +(\d{1,18})$", text, re.MULTILINE))
        # A kernel has one symbol, and a number that is 0 is left out.
        kernels.append(
            {".name": name, ".symbol": name} | {new: int(found.get(old, 0)) for old, new in _NUMBERS.items()}
        )
    return kernels
