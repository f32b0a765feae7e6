"""Plans the edits that a file needs under the options given. Nothing is written."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.elf import archive
from hipcc_py.bundler.files import containers
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.files.place import Place
from hipcc_py.bundler.gpu.releases import parse_release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.offload.bundle import Entry

from .edits import Edit, Replace, Store
from .entry_edits import plan_entries
from .identity import RELINK
from .options import Progress, RepairError, RepairOptions, parse_kept
from .storage import Storage


class Change(NamedTuple):
    member: str | None  # of an archive
    bundle: int  # counted from 0 in file order, as in a `Finding`
    edit: Edit


class Part(NamedTuple):
    """The whole file, or a member of an archive."""

    member: str | None
    offset: int
    size: int
    edits: dict[int, list[Edit]]  # by bundle


@dataclass(frozen=True)
class RepairPlan:
    """What `apply_repair` is to do. `path`, `size`, `changes` and `warnings` are public."""

    path: str
    warnings: list[str]
    options: RepairOptions = field(repr=False)
    parts: list[Part] = field(repr=False)
    data: memoryview = field(repr=False)  # the file as it was planned for, whatever takes its name later

    @property
    def size(self) -> int:
        return len(self.data)

    @property
    def changes(self) -> list[Change]:
        """Every edit, in file order. An empty list does not yet mean that the file is sound."""
        bundles = ((part.member, *each) for part in self.parts for each in part.edits.items())
        return [Change(member, number, edit) for member, number, edits in bundles for edit in edits]


def plan_repair(
    path: str | os.PathLike[str],
    *,
    keep: Iterable[str | TargetId] = (),
    compress: bool | None = None,
    rocm: str | None = None,
    runtime: str | None = None,
    replacements: Mapping[int, Sequence[Entry]] | None = None,
    progress: Progress | None = None,
) -> RepairPlan:
    """The edits that a program, library, object, archive, bundle or code object needs. Raises `Error` if unsafe.

    Labels, notes and symbol tables are always mended. Beyond that:

    - `keep` drops the code that none of these GPUs would load. A mode left out stands for both.
    - `compress` compresses or decompresses. None leaves each bundle as it is, if the runtime can read it.
    - `rocm` converts for that release.
    - `runtime` is the release of the libamdhip64 that the file loads, of which the file tells only the major version.
    - `replacements` are new entries for the bundles of those numbers.
    """
    path, gpus = os.fspath(path), [parse_kept(gpu) for gpu in ([keep] if isinstance(keep, str) else keep)]
    target, own = (None if text is None else parse_release(text) for text in (rocm, runtime))
    options = RepairOptions(gpus, compress, target, own, replacements or {})
    data = map_file(path)
    planner, allowance = _Planner(options), Allowance()
    parts = _parts(data, path, options)
    for part in parts:
        binary = Binary(data[part.offset : part.offset + part.size], part_name(path, part), allowance=allowance)
        with reading(binary.name, "build, copy or download it again"):
            for number, place in enumerate(binary.places()):
                if edits := planner.edits_for(binary, number, place):
                    part.edits[number] = edits
                if progress:
                    progress("Reading", part.offset + place.offset + place.bundle.size, len(data))
    planner.conclude(path)
    return RepairPlan(path, list(planner.warnings), options, parts, data)


def part_name(path: str, part: Part) -> str:
    return path if part.member is None else f"{path}({part.member})"


def _parts(data: memoryview, path: str, options: RepairOptions) -> list[Part]:
    name = printable(path)
    if archive.is_thin(data):
        raise RepairError(f"{name}: a thin archive holds only the names of its members. Repair those files instead.")
    if not archive.is_archive(data):
        first = next(containers.walk(path), None)  # it refuses a file of no known kind
        if first is None or len(first.parts) > 1:
            raise RepairError(f"{name}: a wheel cannot be repaired as a whole. Unpack it, and repair its libraries.")
        return [Part(None, 0, len(data), {})]
    if options.replacements:
        raise RepairError(f"{name}: an archive has no numbered bundles to replace. Repair its members instead.")
    with reading(path, "build it again"):
        return [Part(member.name, member.offset, member.size, {}) for member in archive.read_archive(data, path)]


class _Planner:
    def __init__(self, options: RepairOptions) -> None:
        self._options = options
        self._served: set[TargetId] = set()
        self._bundles = self._compressible = 0
        self.warnings: dict[str, None] = {}

    def edits_for(self, binary: Binary, number: int, place: Place) -> list[Edit]:
        self._bundles += 1
        try:
            return list(self._edits(binary, number, place))
        except RepairError as error:
            where = f", bundle {number}" if number else ""
            raise RepairError(f"{printable(binary.name)}{where}: {error}") from None

    def conclude(self, path: str) -> None:
        name = printable(path)
        if not self._bundles:
            raise RepairError(f"{name}: it holds no device code. If it should, link it again with hipcc-py.")
        if unserved := [str(gpu) for gpu in self._options.keep if gpu not in self._served]:
            cure = "Keep only targets that `hipcc-py inspect` lists."
            raise RepairError(f"{name}: it has no code for {', '.join(unserved)}. {cure}")
        if self._options.compress and not self._compressible:
            raise RepairError(
                f"{name}: its device code is in no bundle that can be compressed. Link or bundle it first."
            )

    def _edits(self, binary: Binary, number: int, place: Place) -> Iterator[Edit]:
        options, entries = self._options, place.bundle.entries
        if number in options.replacements:
            entries = list(options.replacements[number])
            yield Replace(entries)
        elif place.damage:
            raise RepairError(f"{place.damage}. {'Upgrade hipcc-py.' if place.is_newer else RELINK}")
        elif place.form == "kpack":
            raise RepairError("its device code is in a kpack file, which cannot be changed. Build it again.")
        edits, served = plan_entries(entries, place.is_final, options)
        self._served |= served
        yield from edits

        if place.form == "binary":
            self._compressible += 1
            storage, current = Storage(binary, options), place.bundle.compressed
            if (chosen := storage.choose(current, place.is_final)) != current:
                yield Store(chosen)
                if chosen and not current and place.is_final and storage.warning:
                    self.warnings[storage.warning] = None
