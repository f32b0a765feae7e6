"""Lists ROCm's releases, in the order in which they came out. That is not the order of their numbers.

7.9 and 7.10 were previews that came before 7.2. After 7.14 came 10.0, whose HIP calls itself 7.15.
"""

import os
import re
from collections.abc import Iterable

from hipcc_py.bundler.base.errors import Error, printable

Release = tuple[int, int] | tuple[int, int, int]  # sorts by age

NEWEST_KNOWN: Release = (10, 1)  # of what a later one reads, our tables say nothing
_EARLY_PREVIEWS: dict[Release, Release] = {(7, 9): (7, 1, 9), (7, 10): (7, 1, 10)}
_HIP_MINOR_OF_ROCM_10 = 15
_LIBRARY = "libamdhip64.so"


def release_of(major: int, minor: int) -> Release:
    """The release that has this number, as ROCm's or as HIP's."""
    if major == 7 and minor >= _HIP_MINOR_OF_ROCM_10:
        return 10, minor - _HIP_MINOR_OF_ROCM_10
    return _EARLY_PREVIEWS.get((major, minor), (major, minor))


def runtime_major_of(release: Release) -> int:
    """The N of the release's libamdhip64.so.N."""
    return min(release[0], 7)


def parse_release(text: str) -> Release:
    """Read a ROCm release as people write it: 6.3, 6.3.3, rocm-6.3.3 or 7."""
    match = re.fullmatch(r"(?:rocm[- ]?|v)?(\d{1,2})(?:\.(\d{1,3})(?:[-.][\w.-]+)?)?", text.strip().lower())
    if match is None:
        raise Error(f"'{printable(text)}' is no ROCm release; write one like 6.3")
    if match[2] is None and int(match[1]) >= 20:
        raise Error(f"'{printable(text)}' is no ROCm release; write it with its dot, as in {'.'.join(match[1])}")
    return release_of(int(match[1]), int(match[2] or 0))


def format_release(release: Release) -> str:
    return f"{release[0]}.{release[-1]}"


def runtime_release(paths: Iterable[str]) -> Release | None:
    """The release of the first libamdhip64 among these files, from the versioned name behind its links."""
    for path in paths:
        if os.path.basename(path).startswith(_LIBRARY):
            match = re.match(r"\.(\d+)\.(\d+)", os.path.basename(os.path.realpath(path)).removeprefix(_LIBRARY))
            return release_of(int(match[1]), int(match[2])) if match else None
    return None
