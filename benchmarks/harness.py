"""Times the same work with two compilers.

Only the ratio within one run means much on a shared machine, so the compilers take turns and medians are compared.
"""

import os
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tests.support.machine_code import profile

REPOSITORY = Path(__file__).resolve().parents[1]
DEBIAN_HIPCC = Path("/usr/bin/hipcc")
_WHEEL_SOURCES = ("hipcc_py", "pyproject.toml", "README.md", "LICENSE")


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # the peak resident memory of the largest process
    cpu_seconds: float


class Row(NamedTuple):
    work: str
    peer: Cost
    ours: Cost
    cached_megabytes: float

    def __str__(self) -> str:
        costs = " ".join(f"{cost.seconds:7.3f} s {cost.megabytes:4.0f} MB" for cost in (self.peer, self.ours))
        return f"{self.work:56} {costs} {self.peer.seconds / self.ours.seconds:8.2f}x {self.cached_megabytes:4.0f} MB"


@dataclass
class Tree:
    """A folder, and the compiler that builds in it."""

    folder: Path
    compiler: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)

    def run(self, *command: str, quiet: bool = False) -> Cost:
        variables = {"PATH": "/usr/bin:/bin", "HIP_PLATFORM": "amd", "HIPCC": shlex.join(self.compiler)}
        variables |= {"HIPCC_PY_CACHE": str(self.folder / "cache"), "CCACHE_DIR": str(self.folder / "cache")}
        variables |= self.variables
        start = time.perf_counter()
        process = subprocess.Popen(
            command, cwd=self.folder, env=variables, stderr=subprocess.DEVNULL if quiet else None
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        if process.returncode:
            sys.exit(f"{shlex.join(command)[:200]} failed in {self.folder}")
        return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024, usage.ru_utime + usage.ru_stime)

    def compile(self, *arguments: str, quiet: bool = False) -> Cost:
        return self.run(*self.compiler, *arguments, quiet=quiet)

    def names(self, pattern: str) -> list[str]:
        return sorted(path.name for path in self.folder.glob(pattern))

    def cached_megabytes(self) -> float:
        return sum(path.stat().st_size for path in (self.folder / "cache").rglob("*")) / 1e6

    def start_afresh(self, *patterns: str) -> None:
        """Empties the cache, and removes the files that match."""
        shutil.rmtree(self.folder / "cache", ignore_errors=True)
        for pattern in patterns:
            for path in self.folder.glob(pattern):
                path.unlink()


def install_from_wheel(folder: Path) -> Path:
    """Returns hipcc-py as users get it: an editable install adds an import hook to every start."""
    source, venv = folder / "source", folder / "venv"
    source.mkdir()
    # Built from a copy, since setuptools would pack whatever an earlier build left in the checkout's build/.
    for name in _WHEEL_SOURCES:
        copy = shutil.copytree if (REPOSITORY / name).is_dir() else shutil.copy
        copy(REPOSITORY / name, source / name)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin" / "pip", "install", "--quiet", source], check=True)
    return venv / "bin" / "hipcc-py"


def median(costs: Sequence[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def race(work: str, peer: Tree, ours: Tree, step: Callable[[Tree], Cost], rounds: int, output: str = "") -> Row:
    """Has both do `step` in turns. The kernels in `output` must come out the same."""
    costs = [(step(peer), step(ours)) for _ in range(rounds)]
    if output:
        require_same_kernels(peer.folder / output, ours.folder / output)
    return Row(work, *map(median, zip(*costs, strict=True)), ours.cached_megabytes())


def require_same_kernels(first: Path, second: Path) -> None:
    theirs, ours = profile(first), profile(second)
    if not theirs.instructions:
        sys.exit(f"{first} holds no kernel")
    for part, other in ((theirs.instructions, ours.instructions), (theirs.metadata, ours.metadata)):
        if differing := sorted(key for key in part | other if part.get(key) != other.get(key)):
            sys.exit(f"the kernels in {second} differ from those in {first}, such as {differing[0]}")
