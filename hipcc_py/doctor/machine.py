"""This machine's GPUs, with the modes that they run in where those can be told."""

import os
import re
import shutil
import subprocess
from contextlib import suppress

from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.gpu.processors import processor_name
from hipcc_py.bundler.gpu.rocminfo import read_gpus
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import environment
from hipcc_py.toolchain.gpus import processors_in_topology

_PATIENCE_SECONDS = 30


def machine_gpus(rocm_path: str | None) -> list[TargetId]:
    """From rocminfo, which knows the modes. It fails on the very installs that need a doctor; then from the driver."""
    processors = processors_in_topology()
    folders = [os.path.join(rocm_path, "bin")] if rocm_path else []
    if rocminfo := shutil.which("rocminfo", path=os.pathsep.join([*os.get_exec_path(), *folders])):
        with suppress(OSError, subprocess.TimeoutExpired, FormatError):
            run = subprocess.run([rocminfo], stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS)
            return read_gpus(run.stdout)
    return [TargetId(name) for name in dict.fromkeys(overridden_processor() or each for each in processors)]


def overridden_processor() -> str | None:
    """What HSA_OVERRIDE_GFX_VERSION makes every GPU pass for."""
    if (value := environment.text("HSA_OVERRIDE_GFX_VERSION")) is None:
        return None
    if (match := re.fullmatch(r"(\d{1,2})\.(\d{1,2})\.(\d{1,2})", value)) is None:
        raise environment.wrong("HSA_OVERRIDE_GFX_VERSION", "is not like 10.3.0, so ROCr will not start")
    return processor_name(*map(int, match.groups()))
