"""Defines what a repair is asked to do, and how it answers."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.gpu.families import expand_family
from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.gpu.releases import Release, format_release
from hipcc_py.bundler.gpu.targets import TargetId, parse_gpu
from hipcc_py.bundler.offload.bundle import Entry

Progress = Callable[[str, int, int], None]
"""Is told the stage of the work, and how many of its bytes are done out of how many."""


def no_progress(stage: str, done: int, total: int) -> None:
    """The `Progress` of a caller that shows none."""


class RepairError(Error):
    """A repair that is unsafe, or that would not give a file that loads. Nothing has been written."""


class RepairOptions(NamedTuple):
    """The arguments of `plan_repair`, parsed."""

    keep: Sequence[TargetId]
    compress: bool | None
    rocm: Release | None
    runtime: Release | None
    replacements: Mapping[int, Sequence[Entry]]
    strip_debug: bool = False
    embed: bool = False


def parse_kept(gpus: Iterable[str | TargetId]) -> list[TargetId]:
    return [SPIRV if name == str(SPIRV) else parse_gpu(name) for gpu in _listed(gpus) for name in expand_family(gpu)]


def require_served(path: str, gpus: Iterable[str | TargetId], served: Collection[TargetId]) -> None:
    """Of a family, one GPU is enough."""
    if unserved := [gpu for gpu in _listed(gpus) if not any(each in served for each in parse_kept(gpu))]:
        cure = "Keep only targets that `hipcc-py inspect` lists."
        raise RepairError(f"{printable(path)}: it has no code for {printable(', '.join(unserved))}. {cure}")


def _listed(gpus: Iterable[str | TargetId]) -> list[str]:
    return [gpus] if isinstance(gpus, str) else [str(gpu) for gpu in gpus]


def release_name(release: Release) -> str:
    return f"ROCm {format_release(release)}"
