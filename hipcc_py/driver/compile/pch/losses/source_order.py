"""Makes a precompiled header yield HIP's weak helper functions in the order of the source.

They are in every unit's device code. Out of order they mean the same, but the object would depend on the cache.
"""

from collections.abc import Callable

from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.bundler.llvm.precompiled_header import eager_declarations, reordered

_IN_SOURCE_ORDER = ("__cxa_pure_virtual", "__cxa_deleted_virtual", "__assert_fail", "__assertfail")


def in_source_order(image: bytes, ir_from: Callable[[bytes], IrModule]) -> bytes:
    """The precompiled header, mended; empty if it cannot be. `ir_from` gives what one yields with no source."""

    def helpers(candidate: bytes) -> list[str]:
        return [name for name, each in ir_from(candidate).functions.items() if each.body and name in _IN_SOURCE_ORDER]

    found = helpers(image)
    wanted = sorted(found, key=_IN_SOURCE_ORDER.index)
    if found == wanted:
        return image
    try:
        # The list has only numbers. The helpers lie side by side in it, and if it has others, a trial shows where.
        numbers = eager_declarations(memoryview(image))
        for start in range(min(3, len(numbers) - len(found) + 1)):
            moved = [numbers[start + found.index(name)] for name in wanted]
            candidate = reordered(image, numbers, [*numbers[:start], *moved, *numbers[start + len(found) :]])
            if len(numbers) == len(found) or helpers(candidate) == wanted:
                return candidate
    except FormatError:
        pass
    return b""
