"""The benchmarks. Each has a folder of its own under `sources/`."""

from pathlib import Path

from benchmarks.harness import Benchmark

SOURCES = Path(__file__).with_name("sources")
FOUR_TARGETS = [f"--offload-arch={target}" for target in ("gfx906", "gfx908", "gfx90a", "gfx1030")]

BENCHMARKS = [
    # With the cache off, any gain comes from running the targets in parallel.
    Benchmark(
        name="four-targets",
        sources=SOURCES / "four-targets",
        commands=[[*FOUR_TARGETS, "-O3", "-c", "kernels.hip", "-o", "kernels.o"]],
        outputs=["kernels.o"],
        variables={"HIPCC_PY_CACHE": "off"},
    ),
]
