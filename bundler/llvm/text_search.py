"""Finds text in an object or in bitcode, without parsing either."""

import re
from functools import cache

from . import bitcode
from .bit_patching import vbr6


def assembly_may_read_files(module: memoryview) -> bool:
    """Whether bitcode may hold `.incbin` or `.include`, in capitals or not."""
    return any(pattern.search(module) for pattern in _starts_of_includes())


@cache
def _starts_of_includes() -> list["re.Pattern[bytes]"]:
    """Assembly is stored in records without an abbreviation, which start at any bit.

    So are the names of types, which hold `/include/` or `::inclusive_scan`. So every bit of the dot counts.
    """
    # No byte holds the case of two letters, so these give the bytes of every spelling.
    spellings = [vbr6(word) for word in (b".incbin", b".INCBIN", b".includ", b".INCLUD")]
    patterns = []
    for shift in range(8):
        size = (spellings[0].width + shift) // 8
        first, *rest = zip(*((each.value << shift).to_bytes(12, "little")[:size] for each in spellings), strict=True)
        whole_bytes = b"".join(b"[%b]" % re.escape(bytes(sorted(set(each)))) for each in rest)
        # The first byte's low bits belong to what comes before. It is looked at last, which makes the search quick.
        lowest, highest = (re.escape(bytes([first[0] | low])) for low in (0, (1 << shift) - 1))
        patterns.append(re.compile(b"(?s)%b(?<=[%b-%b].{%d})" % (whole_bytes, lowest, highest, len(rest))))
    return patterns


def may_hold_text(data: bytes, text: bytes) -> bool:
    if not bitcode.is_bitcode(memoryview(data)):
        return text in data
    # Bitcode packs characters into 7 or 8 bits, starting at any bit. The bytes at either end are shared with others.
    for width in (7, 8):
        packed = sum(char << width * place for place, char in enumerate(text))
        for shift in range(8):
            if (packed << shift).to_bytes(len(text) + 2, "little")[1 : (width * len(text) + shift) // 8] in data:
                return True
    return False
