"""Tells for each file of a package which GPUs it has code for."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.check import requirements
from hipcc_py.bundler.check.verdict import is_excluded, parse_gpus
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.files.containers import binaries
from hipcc_py.bundler.files.device_code import StrPath
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.files.place import Place, payload_kind
from hipcc_py.bundler.gpu.matching import choose, states
from hipcc_py.bundler.gpu.releases import Release, parse_release, runtime_major_of
from hipcc_py.bundler.gpu.targets import TargetId

_Bundle = dict[TargetId, bool]  # for each of its targets, whether the release loads it


def gpu_matrix(
    path: StrPath, gpus: Iterable[str | TargetId], rocm: str | None = None, *, exclude: Sequence[str] = ()
) -> dict[str, dict[str, str]]:
    """By file and then by GPU: "yes", "no", or "some" if only some of its bundles or of the GPU's modes are served.

    With `rocm`, code that this release cannot load serves no GPU.
    """
    wanted, release, matrix = parse_gpus(gpus), None if rocm is None else parse_release(rocm), {}
    for binary in binaries(os.fspath(path)):
        if not is_excluded(binary.parts, exclude):
            with suppress(Error):  # `check_path` reports it
                if any(bundles := _bundles(binary.for_gpus(wanted), release)):
                    matrix[binary.name] = {str(gpu): _verdict(bundles, gpu, release) for gpu in wanted}
    return matrix


def _bundles(binary: Binary, release: Release | None) -> list[_Bundle]:
    """Embedded code counts as one, and only if there is no other."""
    own: list[_Bundle] = []
    embedded: _Bundle = {}
    for place in binary.places():
        if place.form == "embedded":
            embedded |= _loadable(place, release)
        elif place.all_targets or place.damage:
            own.append(_loadable(place, release))
    if release and binary.runtime and binary.runtime[1] > runtime_major_of(release):
        return [dict.fromkeys(each, False) for each in own or [embedded]]
    return own or [embedded]


def _loadable(place: Place, release: Release | None) -> _Bundle:
    found = dict.fromkeys(place.unopened, False)
    for entry in place.hip_entries():
        if entry.target:
            is_code = place.is_final and payload_kind(entry.payload) == "code-object"
            needs = requirements.of_entry(entry.target, CodeObject(entry.payload).version if is_code else None)
            found.setdefault(entry.target, _meets(release, [*needs, *requirements.of_storage(place)]))
    return found


def _verdict(bundles: Sequence[_Bundle], gpu: TargetId, release: Release | None) -> str:
    if not _meets(release, requirements.of_entry(gpu, None)):
        return "no"
    served = [(choice := choose(list(each), state)) and each[choice] for each in bundles for state in states(gpu)]
    if all(served):
        return "yes"
    return "some" if any(served) else "no"


def _meets(release: Release | None, needs: Iterable[requirements.Requirement]) -> bool:
    return release is None or all(need.since <= release for need in needs)
