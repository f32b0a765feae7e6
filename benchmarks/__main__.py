"""Times hipcc-py, installed from a wheel, against Debian's hipcc, and checks that their kernels are equal."""

import argparse
import os
import tempfile
from pathlib import Path

from benchmarks.catalogue import BENCHMARKS
from benchmarks.harness import DEBIAN_HIPCC, Tree, install_from_wheel


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--only", action="append", choices=BENCHMARKS, help="run this benchmark (default: all)")
    parser.add_argument("--rounds", type=int, default=3, help="timed builds per compiler (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    with tempfile.TemporaryDirectory() as scratch:
        compilers = (DEBIAN_HIPCC, install_from_wheel(Path(scratch)))
        print(f"Wall time and peak memory, median of {options.rounds} rounds, on {len(os.sched_getaffinity(0))} CPUs")
        print(f"{'work':56} {'peer':>17} {'hipcc-py':>17} {'speed-up':>9}", flush=True)
        for name in options.only or BENCHMARKS:
            peer, ours = (Tree(Path(tempfile.mkdtemp(dir=scratch)), [str(compiler)]) for compiler in compilers)
            for row in BENCHMARKS[name](peer, ours, options.rounds):
                costs = " ".join(f"{cost.seconds:7.3f} s {cost.megabytes:4.0f} MB" for cost in (row.peer, row.ours))
                print(f"{row.work:56} {costs} {row.peer.seconds / row.ours.seconds:8.2f}x", flush=True)


if __name__ == "__main__":
    main()
