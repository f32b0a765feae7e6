"""Lists the only headers that are precompiled by default. `test_differential.py` holds each to a plain compile."""

import os
from collections.abc import Iterable

from hipcc_py.driver.compile.passes.cc1 import SYSTEM_FOLDERS, Cc1

_C = "assert ctype errno float inttypes limits math stdarg stddef stdint stdio stdlib string time".split()
_CXX = (
    "algorithm array atomic bitset chrono complex deque exception fstream functional initializer_list iomanip iosfwd "
    "iostream iterator limits list map memory mutex new numeric optional ostream queue random set sstream stdexcept "
    "string string_view thread tuple type_traits unordered_map unordered_set utility variant vector"
).split()
_HIP = "runtime runtime_api fp16 bf16 bfloat16 complex vector_types math_constants cooperative_groups".split()

STANDARD = frozenset((*(f"{name}.h" for name in _C), *(f"c{name}" for name in _C), *_CXX))
LISTED = STANDARD | {f"hip/hip_{name}.h" for name in _HIP}


def toolchain_folders(cc1: Cc1, hip_path: str) -> "ToolchainFolders":
    return ToolchainFolders(cc1.values(*SYSTEM_FOLDERS), hip_path)


class ToolchainFolders:
    """Where clang, the C and C++ libraries and HIP keep their headers."""

    def __init__(self, clangs_own: Iterable[str], hip_path: str) -> None:
        folders = [each for each in clangs_own if not each.endswith("/local/include")]
        folders.append(f"{hip_path}/include/hip")
        self._prefixes = tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)
        self._holds: dict[str, bool] = {}

    def __contains__(self, header: object) -> bool:
        """A link that stands in one of the folders counts: Debian's kernel headers are such."""
        folder = os.path.dirname(path := str(header))
        if folder not in self._holds:
            self._holds[folder] = self._leads_inside(folder)
        return self._holds[folder] or self._leads_inside(path)

    def _leads_inside(self, path: str) -> bool:
        return f"{os.path.realpath(path)}/".startswith(self._prefixes)
