"""Making a preamble emit HIP's weak helper functions in the order of the source.

They are in every unit's `-fgpu-rdc` bitcode. Out of order they mean the same, but the object would then depend on
the state of the cache, and the next link would take an unchanged unit for an edited one.
"""

import re
from collections.abc import Callable

from hipcc_py.bundler.errors import FormatError
from hipcc_py.bundler.llvm.precompiled_header import eager_declarations, reordered

_IN_SOURCE_ORDER = (b"__cxa_pure_virtual", b"__cxa_deleted_virtual", b"__assert_fail", b"__assertfail")


def in_source_order(image: bytes, emit: Callable[[bytes], bytes]) -> bytes | None:
    """The precompiled header, mended; None if it cannot be. `emit` gives the IR that one yields with no source."""

    def helpers(candidate: bytes) -> list[bytes]:
        defined = re.findall(rb"^define weak [^@]*@(\w+)\(", emit(candidate), re.MULTILINE)
        return [name for name in defined if name in _IN_SOURCE_ORDER]

    found = helpers(image)
    wanted = sorted(found, key=_IN_SOURCE_ORDER.index)
    if found == wanted:
        return image
    try:
        # The list has only numbers. The helpers lie side by side in it, nearly always at its start.
        numbers = eager_declarations(memoryview(image))
        for start in range(min(3, len(numbers) - len(found) + 1)):
            moved = [numbers[start + found.index(name)] for name in wanted]
            candidate = reordered(image, numbers, [*numbers[:start], *moved, *numbers[start + len(found) :]])
            if helpers(candidate) == wanted:
                return candidate
    except FormatError:
        pass
    return None
