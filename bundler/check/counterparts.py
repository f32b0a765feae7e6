"""Finds what the device code has in place of a kernel that the host registers: `tile<64>` for `tile<32>`."""

import re
from collections.abc import Collection
from functools import cached_property

from hipcc_py.bundler.base.demangle import brief, demangle

NAMED_DIFFERENTLY = (
    "The host and device passes must give it one name. Keep __HIP_DEVICE_COMPILE__ and the GPU's macros out of its "
    "template arguments and parameters, and put no lambda under such an #if: that changes the number of each later one."
)
_MOST_SHOWN = 3


class Counterparts:
    def __init__(self, unregistered: Collection[str]) -> None:
        """Those are the symbols that the device code has, and that the host does not ask for."""
        self._unregistered = unregistered

    def of(self, symbol: str) -> str:
        """Instances and overloads of the same name, as a phrase. Empty if there is none."""
        names = self._by_stem.get(_stem(demangle(symbol)), [])
        more = f" and {len(names) - _MOST_SHOWN} more" if len(names) > _MOST_SHOWN else ""
        return " and ".join(names[:_MOST_SHOWN]) + more

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in sorted({demangle(symbol) for symbol in self._unregistered if not symbol.endswith(".kd")}):
            found.setdefault(_stem(name), []).append(name)
        return found


def _stem(name: str) -> str:
    """Without its return type, template arguments and parameters."""
    name, count = brief(name), 1
    while count:
        name, count = re.subn(r"<[^<>]*>", "", name)
    return name.rpartition(" ")[2]
