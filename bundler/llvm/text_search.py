"""Finds a string constant in an object or in bitcode, without parsing either."""

from . import bitcode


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
