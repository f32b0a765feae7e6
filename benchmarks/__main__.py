"""Times hipcc-py, installed from a wheel, against Debian's hipcc, and checks that their machine code is equal."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.catalogue import BENCHMARKS
from benchmarks.harness import install_from_wheel, measure


def main() -> None:
    benchmarks = {benchmark.name: benchmark for benchmark in BENCHMARKS}
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=benchmarks, help="run this benchmark (default: all)")
    parser.add_argument("--rounds", type=int, default=7, help="timed builds per compiler (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    with tempfile.TemporaryDirectory() as scratch:
        hipcc_py = install_from_wheel(Path(scratch))
        print(f"Wall time, median of {options.rounds} rounds, on {len(os.sched_getaffinity(0))} CPUs")
        print(f"{'benchmark':20} {'hipcc':>9} {'hipcc-py':>9} {'speed-up':>9}", flush=True)
        for name in options.only or benchmarks:
            timing = measure(benchmarks[name], hipcc_py, Path(tempfile.mkdtemp(dir=scratch)), options.rounds)
            seconds = f"{timing.hipcc_seconds:7.2f} s {timing.hipcc_py_seconds:7.2f} s"
            print(f"{name:20} {seconds} {timing.speed_up:8.2f}x", flush=True)


if __name__ == "__main__":
    main()
