"""Tells for each file of a package which GPUs it has code for."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.check.verdict import is_excluded, parse_gpus
from hipcc_py.bundler.files.containers import binaries
from hipcc_py.bundler.files.device_code import StrPath
from hipcc_py.bundler.gpu.matching import choose, states
from hipcc_py.bundler.gpu.targets import TargetId


def gpu_matrix(
    path: StrPath, gpus: Iterable[str | TargetId], *, exclude: Sequence[str] = ()
) -> dict[str, dict[str, str]]:
    """By file and then by GPU: "yes", "no", or "some" if only some of its bundles or of the GPU's modes are served."""
    wanted, matrix = parse_gpus(gpus), {}
    for binary in (each for each in binaries(os.fspath(path)) if not is_excluded(each.parts, exclude)):
        with suppress(Error):  # `check_path` reports it
            places = [(place.form == "embedded", place.targets) for place in binary.places()]
            own = [targets for is_embedded, targets in places if targets and not is_embedded]
            if any(bundles := own or [[target for _, targets in places for target in targets]]):
                matrix[binary.name] = {str(gpu): _verdict(bundles, gpu) for gpu in wanted}
    return matrix


def _verdict(bundles: Sequence[Sequence[TargetId]], gpu: TargetId) -> str:
    choices = [choose(targets, state) for targets in bundles for state in states(gpu)]
    return "yes" if all(choices) else "some" if any(choices) else "no"
