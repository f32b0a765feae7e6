"""Finds the processors of this machine's GPUs."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress

from hipcc_py.bundler.gpu.processors import processor_name
from hipcc_py.console import environment
from hipcc_py.linker.interface.jobs import Job, Outcome

from .layouts import listing

TOPOLOGY = "/sys/devices/virtual/kfd/kfd/topology/nodes"


def machine_processors(rocm_path: str, run: Callable[[Sequence[Job]], list[Outcome]]) -> list[str]:
    """What `rocm_agent_enumerator` would list. It is slow and fails without a GPU, so it is asked last."""
    found = listed_processors()
    enumerator = os.path.join(rocm_path, "bin", "rocm_agent_enumerator")
    if not found and os.access(enumerator, os.X_OK):
        found = _processors_in(os.fsdecode(run([Job([enumerator, "-t", "GPU"])])[0].stdout))
    return sorted(set(found) - {"gfx000"})


def listed_processors() -> list[str]:
    """Those that can be told without running a program."""
    return _listed_by_administrator() or processors_in_topology()


def processors_in_topology() -> list[str]:
    """From the kernel driver, which writes gfx90a as 90010."""
    processors = []
    for node in sorted(listing(TOPOLOGY)):
        with suppress(OSError), open(f"{TOPOLOGY}/{node}/properties") as file:  # a container may hide a GPU
            if match := re.search(r"^gfx_target_version ([1-9]\d*)(\d\d)(\d\d)$", file.read(), re.MULTILINE):
                processors.append(processor_name(*map(int, match.groups())))
    return processors


def _listed_by_administrator() -> list[str]:
    path = environment.text("ROCM_TARGET_LST")
    if path is None or not os.path.exists(path):  # which `rocm_agent_enumerator` passes over too
        return []
    try:
        with open(path, errors="replace") as file:
            return _processors_in(file.read())
    except OSError as error:
        raise environment.wrong("ROCM_TARGET_LST", f"cannot be read ({error.strerror})") from None


def _processors_in(text: str) -> list[str]:
    return re.findall(r"\bgfx[0-9a-f]+(?::(?:sramecc|xnack)[+-])*(?![\w-])", text)
