"""Lists the first ROCm release that loads each format and processor."""

from collections.abc import Iterator
from typing import NamedTuple

from hipcc_py.bundler.files.place import Place
from hipcc_py.bundler.gpu.matching import SPIRV
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.releases import Release, format_release
from hipcc_py.bundler.gpu.targets import TargetId

COMPRESSION_SINCE: dict[int, Release] = {2: (6, 2), 3: (7, 1)}  # no runtime reads version 1
CODE_OBJECT_SINCE: dict[int, Release] = {2: (1, 0), 3: (3, 0), 4: (4, 1), 5: (5, 3), 6: (6, 2)}
SPIRV_SINCE: Release = (6, 4)
KPACK_SINCE: Release = (7, 13)
NEVER: Release = (99, 0)
CURE_FOR_TARGET = "Use a newer ROCm, or drop that target with `hipcc-py repair --keep`."


class Requirement(NamedTuple):
    feature: str
    since: Release
    cure: str = ""  # for an older release, if `repair --rocm` cannot convert it
    is_format: bool = True  # and not a processor, which matters only on that GPU
    is_abandoned: bool = False  # no later release will read it either

    def __str__(self) -> str:
        if self.since == NEVER:
            return f"{self.feature}, which no known ROCm reads"
        return f"{self.feature}, which needs ROCm {format_release(self.since)}"


def of_storage(place: Place) -> Iterator[Requirement]:
    """Those of the form in which the runtime is handed a bundle."""
    if place.is_final and place.bundle.compressed:
        version = place.bundle.compressed.version
        since = COMPRESSION_SINCE.get(version, NEVER)
        yield Requirement(f"compressed bundle format {version}", since, is_abandoned=version == 1)
    if place.form == "kpack":
        cure = "Use a newer ROCm, or bring the code back into its program or library with `hipcc-py repair --embed`."
        yield Requirement("code in kpack archives", KPACK_SINCE, cure)


def of_entry(target: TargetId | None, version: int | None) -> Iterator[Requirement]:
    """Those of a target, and of a code object's version if there is one."""
    if version:
        cure = "" if version == 6 else "Use a newer ROCm, or build it with an older -mcode-object-version."
        yield Requirement(f"code object version {version}", CODE_OBJECT_SINCE.get(version, NEVER), cure)
    if target == SPIRV:
        yield Requirement("SPIR-V", SPIRV_SINCE, CURE_FOR_TARGET, is_format=False)
    elif target and (processor := PROCESSORS.get(target.processor)):
        noun = "generic target" if processor.members else "processor"
        yield Requirement(f"{noun} {processor.name}", processor.since, CURE_FOR_TARGET, is_format=False)
