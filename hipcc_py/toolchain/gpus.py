"""Finds the processors of this machine's GPUs."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from hipcc_py.bundler.base.folders import listing
from hipcc_py.bundler.gpu.processors import processor_name
from hipcc_py.console import environment
from hipcc_py.linker.interface.jobs import Job, Outcome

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
    return list(filter(None, (processor_of(properties_in(f"{TOPOLOGY}/{node}")) for node in sorted(listing(TOPOLOGY)))))


def properties_in(folder: str) -> dict[str, int]:
    """What the kernel driver says of a node or a link."""
    with suppress(OSError), open(f"{folder}/properties", errors="replace") as file:  # a container may hide a GPU
        return {name: int(value) for name, value in re.findall(r"(?m)^(\w+) (\d+)$", file.read())}
    return {}


def processor_of(node: Mapping[str, int]) -> str | None:
    """None for a CPU. The driver writes gfx90a as 90010."""
    version = node.get("gfx_target_version")
    return processor_name(version // 10000, version // 100 % 100, version % 100) if version else None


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
