"""Lists the only headers that are precompiled by default. `test_differential.py` holds each to a plain compile."""

import os
from collections.abc import Iterable

WRAPPER = "__clang_hip_runtime_wrapper.h"  # clang forces it on every HIP file

_C = "assert ctype errno float inttypes limits math stdarg stddef stdint stdio stdlib string time".split()
_CXX = (
    "algorithm array atomic bitset chrono complex deque exception fstream functional initializer_list iomanip iosfwd "
    "iostream iterator limits list map memory mutex new numeric optional ostream queue random set sstream stdexcept "
    "string string_view thread tuple type_traits unordered_map unordered_set utility variant vector"
).split()
_HIP = "runtime runtime_api fp16 bf16 bfloat16 complex vector_types math_constants cooperative_groups".split()
_PRIM = (
    "rocprim block/block_load block/block_radix_sort block/block_reduce block/block_scan block/block_store "
    "device/device_merge_sort device/device_radix_sort device/device_reduce device/device_scan device/device_select"
).split()
_THRUST = (
    "copy count device_ptr device_vector execution_policy extrema fill for_each functional gather generate host_vector "
    "inner_product reduce remove scan sequence sort transform transform_reduce tuple unique iterator/constant_iterator "
    "iterator/counting_iterator iterator/transform_iterator iterator/zip_iterator"
).split()

STANDARD = frozenset((*(f"{name}.h" for name in _C), *(f"c{name}" for name in _C), *_CXX))
LISTED = STANDARD | {f"hip/hip_{name}.h" for name in _HIP}
# These change with every release, so each precompiled header of theirs is also compared with a plain parse.
LIBRARIES = {"hipcub/hipcub.hpp", *(f"rocprim/{name}.hpp" for name in _PRIM), *(f"thrust/{name}.h" for name in _THRUST)}
_LANDMARKS = ("hip/hip_runtime.h", "hip/hip_version.h", "include/cuda_wrappers", "cmath", "math.h", "bits")


def is_searched_for_toolchain(folder: str) -> bool:
    return any(os.path.exists(f"{folder}/{path}") for path in _LANDMARKS)


class ToolchainFolders:
    """Where clang, the C and C++ libraries, HIP and its libraries keep their headers."""

    def __init__(self, clangs_own: Iterable[str], hip_path: str) -> None:
        folders = [each for each in clangs_own if not each.endswith("/local/include")]
        folders += [f"{hip_path}/include/{name}" for name in ("hip", "rocprim", "hipcub", "thrust")]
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
