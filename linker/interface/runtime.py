"""Gives the release of the HIP runtime that a library belongs to."""

import os
import re
from collections.abc import Iterable

from hipcc_py.bundler.gpu.releases import Release, release_of

_LIBRARY = "libamdhip64.so"


def runtime_release(paths: Iterable[str]) -> Release | None:
    """The release of the first libamdhip64 among these files, from the versioned name behind its links."""
    for path in paths:
        if os.path.basename(path).startswith(_LIBRARY):
            match = re.match(r"\.(\d+)\.(\d+)", os.path.basename(os.path.realpath(path)).removeprefix(_LIBRARY))
            return release_of(int(match[1]), int(match[2])) if match else None
    return None
