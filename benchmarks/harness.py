"""Times one build with two compilers.

Only the ratio within one run means much on a shared machine, so the compilers take turns and medians are compared.
"""

import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from tests.support import fat_binary

REPOSITORY = Path(__file__).resolve().parents[1]
DEBIAN_HIPCC = Path("/usr/bin/hipcc")
_WHEEL_SOURCES = ("hipcc_py", "pyproject.toml", "README.md", "LICENSE")


@dataclass(frozen=True)
class Benchmark:
    name: str
    sources: Path  # a folder, of which each compiler gets a copy
    commands: list[list[str]]  # the compiler's arguments, call by call
    outputs: list[str]  # their machine code must not depend on the compiler
    variables: Mapping[str, str] = field(default_factory=dict)


class Timing(NamedTuple):
    hipcc_seconds: float
    hipcc_py_seconds: float

    @property
    def speed_up(self) -> float:
        return self.hipcc_seconds / self.hipcc_py_seconds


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


def measure(benchmark: Benchmark, hipcc_py: Path, folder: Path, rounds: int) -> Timing:
    folders = {DEBIAN_HIPCC: folder / "hipcc", hipcc_py: folder / "hipcc-py"}
    for compiler, own_folder in folders.items():
        shutil.copytree(benchmark.sources, own_folder)
        _time_build(benchmark, compiler, own_folder)  # warms the page cache
    _check_same_instructions(benchmark, *folders.values())
    seconds: dict[Path, list[float]] = {compiler: [] for compiler in folders}
    for _ in range(rounds):
        for compiler, own_folder in folders.items():
            seconds[compiler].append(_time_build(benchmark, compiler, own_folder))
    return Timing(statistics.median(seconds[DEBIAN_HIPCC]), statistics.median(seconds[hipcc_py]))


def _time_build(benchmark: Benchmark, compiler: Path, folder: Path) -> float:
    variables = {"PATH": "/usr/bin:/bin", "HOME": str(folder), "HIP_PLATFORM": "amd", **benchmark.variables}
    start = time.perf_counter()
    for arguments in benchmark.commands:
        subprocess.run([compiler, *arguments], cwd=folder, env=variables, check=True)
    return time.perf_counter() - start


def _check_same_instructions(benchmark: Benchmark, hipcc_folder: Path, hipcc_py_folder: Path) -> None:
    for output in benchmark.outputs:
        theirs, ours = (fat_binary.instructions(folder / output) for folder in (hipcc_folder, hipcc_py_folder))
        if not theirs:
            sys.exit(f"{benchmark.name}: {output} holds no kernel")
        if differing := sorted(key for key in theirs | ours if theirs.get(key) != ours.get(key)):
            sys.exit(f"{benchmark.name}: the machine code in {output} differs from hipcc's: {differing}")
