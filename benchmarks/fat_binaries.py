"""Measures `inspect` and `check` on a large library: `python -m benchmarks.fat_binaries`.

Exits with 1 if a goal is missed. The tools take turns, and medians are compared.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import REPOSITORY, install_from_wheel
from tests.support.fat_binary import Entry
from tests.support.llvm_kernels import kernels_by_llvm

LIBRARY = REPOSITORY / ".toolchains" / "samples" / "librocsparse.so"
LEAST_SPEED_UP, MOST_MEGABYTES = 2, 200

Command = Sequence[str | Path]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--hipcc-py", type=Path, help="measure this program, and not one installed from a wheel")
    options = parser.parse_args()
    subprocess.run([REPOSITORY / "scripts" / "fetch-samples", "--large"], check=True)
    with tempfile.TemporaryDirectory() as folder:
        hipcc_py = options.hipcc_py or install_from_wheel(Path(folder))
        print(f"{LIBRARY.name}: {LIBRARY.stat().st_size / 1e6:.0f} MB")
        # Memory comes before the kernels, as a child's peak starts from this process's size.
        met = [measure_inspect(hipcc_py, options.rounds), measure_check(hipcc_py), compare_kernels(hipcc_py)]
    return 0 if all(met) else 1


def measure_inspect(hipcc_py: Path, rounds: int) -> bool:
    commands: list[Command] = [["roc-obj-ls", LIBRARY], [hipcc_py, "inspect", LIBRARY]]
    times = [[_run(command)[0] for command in commands] for _ in range(rounds + 1)][1:]  # the first warms the cache
    theirs, ours = map(statistics.median, zip(*times, strict=True))
    text = f"inspect {ours:.3f} s, roc-obj-ls {theirs:.3f} s: {theirs / ours:.1f} times as fast"
    return _report(text, theirs / ours >= LEAST_SPEED_UP)


def measure_check(hipcc_py: Path) -> bool:
    seconds, megabytes = _run([hipcc_py, "check", LIBRARY])
    return _report(f"check passes in {seconds:.1f} s, and peaks at {megabytes:.0f} MB", megabytes < MOST_MEGABYTES)


def compare_kernels(hipcc_py: Path) -> bool:
    listing = subprocess.check_output([hipcc_py, "inspect", "--json", "--kernels", "--no-source", LIBRARY])
    ours: dict[str, list[str]] = {}
    for kernel in sorted(json.loads(listing)["files"][0]["kernels"], key=lambda kernel: kernel["mangled"]):
        ours.setdefault(kernel["target"], []).append(kernel["mangled"])
    text = f"{sum(map(len, ours.values()))} kernels on {len(ours)} targets, against llvm-nm"
    return _report(text, ours == kernels_by_llvm(_entries_by_roc_obj_ls()))


def _entries_by_roc_obj_ls() -> Iterator[Entry]:
    listing = subprocess.check_output(["roc-obj-ls", LIBRARY], text=True)
    with open(LIBRARY, "rb") as file:
        for name, offset, size in re.findall(r"(hip\S+) +\S+#offset=(\d+)&size=(\d+)", listing):
            yield Entry(name, os.pread(file.fileno(), int(size), int(offset)))


def _run(command: Command) -> tuple[float, float]:
    """The seconds that it takes, and its peak resident megabytes."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env={"PATH": "/usr/bin:/bin"})
    _, child.returncode, usage = os.wait4(child.pid, 0)
    if child.returncode:
        sys.exit(f"{command[0]} {command[1]} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def _report(text: str, is_met: bool) -> bool:
    print(f"{'ok    ' if is_met else 'MISSED'} {text}", flush=True)
    return is_met


if __name__ == "__main__":
    sys.exit(main())
