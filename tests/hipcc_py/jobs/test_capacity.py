import os

import pytest

from hipcc_py.jobs.capacity import machine_slots

GIB = 1 << 30
VERSION_2 = {"proc/self/cgroup": "0::/job/step\n"}


@pytest.mark.parametrize(
    ("files", "slots"),
    [
        ({}, 16),
        ({"proc/meminfo": f"MemAvailable:   {3 * GIB >> 10} kB\n"}, 3),
        ({"proc/meminfo": "MemAvailable:   1 kB\n"}, 1),
        (VERSION_2 | {"sys/fs/cgroup/job/step/cpu.max": "max 100000"}, 16),
        (VERSION_2 | {"sys/fs/cgroup/job/cpu.max": "250000 100000"}, 3),
        (VERSION_2 | {"sys/fs/cgroup/job/memory.max": str(8 * GIB), "sys/fs/cgroup/job/memory.stat": f"anon {GIB}"}, 7),
        ({"proc/self/cgroup": "4:memory:/job\n", "sys/fs/cgroup/memory/job/memory.limit_in_bytes": str(2 * GIB)}, 2),
    ],
)
def test_slots_fit_the_cpus_and_memory(tmp_path, monkeypatch, files, slots):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert machine_slots(str(tmp_path)) == slots
