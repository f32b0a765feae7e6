"""Computes how many jobs the CPUs and memory that we may use can hold, also under Slurm and in containers."""

import math
import os
import re
from collections.abc import Iterator

MEMORY_PER_JOB = 1 << 30  # a clang pass over template-heavy code takes about this much


def machine_slots(root: str = "/") -> int:
    cpus = min([len(os.sched_getaffinity(0)), *_cpu_quotas(root)])
    return max(1, min([cpus, *(free // MEMORY_PER_JOB for free in _free_memory(root))]))


def _cpu_quotas(root: str) -> Iterator[int]:
    for folder in _control_groups(root, "cpu"):
        text = _read(folder, "cpu.max") or f"{_read(folder, 'cpu.cfs_quota_us')} {_read(folder, 'cpu.cfs_period_us')}"
        if match := re.fullmatch(r"(\d+) ([1-9]\d*)", text):
            yield math.ceil(int(match[1]) / int(match[2]))


def _free_memory(root: str) -> Iterator[int]:
    if match := re.search(r"MemAvailable: +(\d+) kB", _read(root, "proc/meminfo")):
        yield int(match[1]) << 10
    for folder in _control_groups(root, "memory"):
        limit = _read(folder, "memory.max") or _read(folder, "memory.limit_in_bytes")
        if limit.isdigit():
            # The group's usage counts the page cache, which gives way. Anonymous memory does not.
            used = re.search(r"^(?:anon|total_rss) (\d+)", _read(folder, "memory.stat"), re.MULTILINE)
            yield int(limit) - (int(used[1]) if used else 0)


def _control_groups(root: str, controller: str) -> Iterator[str]:
    """Our group's folder and its parents', in version 1 or 2 of cgroups. Each may set a limit."""
    for controllers, path in re.findall(r"^\d+:([^:]*):(/.*)$", _read(root, "proc/self/cgroup"), re.MULTILINE):
        if not controllers or controller in controllers.split(","):
            parts = list(filter(None, path.split("/")))
            for depth in range(len(parts) + 1):
                yield os.path.join(root, "sys/fs/cgroup", controllers, *parts[:depth])


def _read(folder: str, name: str) -> str:
    try:
        with open(os.path.join(folder, name), errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""
