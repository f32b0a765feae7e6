"""Times hipcc-py against hipcc 7.2 and ccache on real projects, and against hipcc 5.2 on links and small files."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import cluster
from benchmarks.catalogue import BENCHMARKS
from benchmarks.harness import DEBIAN_HIPCC, REPOSITORY, Tree, install_from_wheel
from benchmarks.workloads import WORKLOADS

_REAL = [*WORKLOADS, cluster.NAME]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "--only", action="append", choices=[*_REAL, *BENCHMARKS], help="run this benchmark (default: all)"
    )
    parser.add_argument("--rounds", type=int, default=3, help="timed builds per compiler (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    chosen = options.only or [*_REAL, *BENCHMARKS]
    print(f"Wall time and peak memory, median of {options.rounds} rounds, on {len(os.sched_getaffinity(0))} CPUs")
    print(f"{'work':56} {'peer':>17} {'hipcc-py':>17} {'speed-up':>9} {'cache':>7}", flush=True)
    if real := [name for name in chosen if name in _REAL]:
        _on_current_rocm(real, options.rounds)
    if made_up := [name for name in chosen if name in BENCHMARKS]:
        _on_this_machine(made_up, options.rounds)


def _on_current_rocm(names: Sequence[str], rounds: int) -> None:
    command = ["python", "-m", "benchmarks.real_projects", str(rounds), *names]
    if status := subprocess.run([REPOSITORY / "scripts/current-rocm", *command], cwd=REPOSITORY).returncode:
        sys.exit(status)


def _on_this_machine(names: Sequence[str], rounds: int) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        compilers = (DEBIAN_HIPCC, install_from_wheel(Path(scratch)))
        for name in names:
            peer, ours = (Tree(Path(tempfile.mkdtemp(dir=scratch)), [str(compiler)]) for compiler in compilers)
            for row in BENCHMARKS[name](peer, ours, rounds):
                print(row, flush=True)


if __name__ == "__main__":
    main()
