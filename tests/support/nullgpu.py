"""Runs whole programs on the product's pretend GPU. Their launches are logged and completed, never executed.

Linear copies and fills really happen, so `hipMemcpyFromSymbol` shows initial values and relocated pointers.
Programs often ignore a failed launch, so a test reads the log.
"""

from pathlib import Path

from hipcc_py.bundler.gpu.targets import parse_gpu
from hipcc_py.loading.pretend_gpu import build_library, pretend, usual_states

MI250X = "gfx90a:sramecc+:xnack-"


def variables(gpu: str, log: Path) -> dict[str, str]:
    """Those under which a program sees this GPU. The log is emptied, and the topology is written beside it."""
    log.write_text("")
    pretence = pretend(usual_states(parse_gpu(gpu))[0], str(log.with_name("topology")))
    return {"LD_PRELOAD": build_library(str(log.parent)), "NULLGPU_LOG": str(log), **pretence}


def launched_kernels(log: Path) -> list[str]:
    """In launch order, without the runtime's own helper kernels."""
    return [line.split()[1] for line in log.read_text().splitlines() if line.startswith("dispatch ")]
