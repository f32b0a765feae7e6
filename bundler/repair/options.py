"""Defines what a repair is asked to do, and how it answers."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.gpu.releases import Release, format_release
from hipcc_py.bundler.gpu.targets import TargetId, parse_gpu
from hipcc_py.bundler.offload.bundle import Entry

Progress = Callable[[str, int, int], None]
"""Is told the stage of the work, and how many of its bytes are done out of how many."""


class RepairError(Error):
    """A repair that is unsafe, or that would not give a file that loads. Nothing has been written."""


class RepairOptions(NamedTuple):
    """The arguments of `plan_repair`, parsed."""

    keep: Sequence[TargetId]
    compress: bool | None
    rocm: Release | None
    runtime: Release | None
    replacements: Mapping[int, Sequence[Entry]]


def parse_kept(gpu: str | TargetId) -> TargetId:
    return gpu if isinstance(gpu, TargetId) else SPIRV if gpu == str(SPIRV) else parse_gpu(gpu)


def release_name(release: Release) -> str:
    return f"ROCm {format_release(release)}"
