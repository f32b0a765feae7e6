"""Has the toolchain build a small program, as the user's own build would."""

import os
import subprocess
import sys
from collections.abc import Sequence

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.cache.own_version import PACKAGE

from .diagnosis import about_setup
from .logs import cure_for

_SOURCE = """\
#include <hip/hip_runtime.h>
__global__ void wave(float *p) { p[threadIdx.x] = sinf(p[threadIdx.x]); }
int main() { wave<<<1, 1>>>(nullptr); }
"""
# This very hipcc-py, and not one that the working folder or the PATH may hold.
_HIPCC_PY = f"import sys; sys.path[0] = {os.path.dirname(PACKAGE)!r}; from hipcc_py.main import main; sys.exit(main())"
_PATIENCE_SECONDS = 300


def build_small_kernel(program: str, gpus: Sequence[TargetId]) -> Finding | None:
    """Write `program` and its source beside it, or say why that fails."""
    with open(source := f"{program}.hip", "w") as file:
        file.write(_SOURCE)
    targets = dict.fromkeys(f"--offload-arch={gpu.processor}" for gpu in gpus)
    try:
        run = subprocess.run(
            [sys.executable, "-c", _HIPCC_PY, *targets, source, "-o", program],
            env={**os.environ, "HIPCC_PY_CACHE": "off"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return about_setup("error", f"a small kernel does not compile in {_PATIENCE_SECONDS} seconds", "")
    if run.returncode == 0:
        return None
    said = os.fsdecode(run.stderr)
    first = next((line for line in said.splitlines() if "error" in line), said.strip().rpartition("\n")[2])
    cure = cure_for(said) or "Compile any HIP file with -v, to see the whole message and where each part comes from."
    return about_setup("error", f"a small kernel does not compile: {printable(first)}", cure)
