"""Plans the edits that a file needs under the options given. Nothing is written."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.bundler.elf import archive
from hipcc_py.bundler.files import containers
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.files.package_kinds import is_package
from hipcc_py.bundler.files.place import Place
from hipcc_py.bundler.gpu.releases import parse_release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.offload.bundle import HOST_ENTRY, Entry

from .edits import Edit, Replace, SetCompression
from .entry_edits import plan_entries
from .identity import RELINK
from .options import Progress, RepairError, RepairOptions, parse_kept, require_served
from .storage import Storage

_FIXED = "device code that is embedded as data, or for OpenMP, cannot be changed"
PACKED = "its relocations are packed, so its bundles cannot move. Link it without --pack-dyn-relocs=android."


class Change(NamedTuple):
    member: str | None  # of an archive
    bundle: int  # counted from 0 in file order, as in a `Finding`
    edit: Edit


class FilePart(NamedTuple):
    """The whole file, or a member of an archive."""

    member: str | None
    offset: int
    size: int
    edits: dict[int, list[Edit]]  # by bundle


@dataclass(frozen=True)
class RepairPlan:
    """What `apply_repair` is to do. `path`, `size`, `changes`, `warnings` and `faults` are public."""

    path: str
    warnings: list[str]
    options: RepairOptions = field(repr=False)
    parts: list[FilePart] = field(repr=False)
    data: memoryview = field(repr=False)  # the file as it was planned for, whatever takes its name later
    served: set[TargetId] = field(repr=False, default_factory=set)  # those to keep that it has code for
    faults: list[Finding] = field(default_factory=list)  # older ones that pruning left, once it has been applied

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
    strip_debug: bool = False,
    embed: bool = False,
) -> RepairPlan:
    """The edits that a program, library, object, archive, bundle or code object needs. Raises `Error` if unsafe.

    Labels, notes and symbol tables are always mended. Beyond that:

    - `keep` drops the code that none of these GPUs would load. A mode left out stands for both.
    - `compress` compresses or decompresses. None leaves each bundle as it is, if the runtime can read it.
    - `rocm` converts for that release.
    - `runtime` is the release of the libamdhip64 that the file loads, of which the file tells only the major version.
    - `replacements` are new entries for the bundles of those numbers.
    - `strip_debug` takes the debug information out of code objects.
    - `embed` brings device code back from kpack archives.
    """
    path, keep = os.fspath(path), [keep] if isinstance(keep, str) else list(keep)
    target, own = (None if text is None else parse_release(text) for text in (rocm, runtime))
    options = RepairOptions(parse_kept(keep), compress, target, own, replacements or {}, strip_debug, embed)
    if os.path.isdir(path) or is_package(data := map_file(path)):
        raise RepairError(f"{printable(path)}: it is a folder or a package. Use `repair_package`.")
    next(containers.walk(path), None)  # it refuses a file of no known kind
    planner = RepairPlanner(options)
    plan = planner.plan(data, path, progress)
    planner.require_work(path)
    require_served(path, keep, plan.served)
    return plan


def part_name(path: str, part: FilePart) -> str:
    return path if part.member is None else f"{path}({part.member})"


def _parts(data: memoryview, path: str, options: RepairOptions) -> list[FilePart]:
    name = printable(path)
    if archive.is_thin(data):
        raise RepairError(f"{name}: a thin archive holds only the names of its members. Repair those files instead.")
    if not archive.is_archive(data):
        return [FilePart(None, 0, len(data), {})]
    if options.replacements:
        raise RepairError(f"{name}: an archive has no numbered bundles to replace. Repair its members instead.")
    with reading(path, "build it again"):
        return [FilePart(member.name, member.offset, member.size, {}) for member in archive.read_archive(data, path)]


class RepairPlanner:
    """Plans for one file."""

    def __init__(self, options: RepairOptions) -> None:
        self._options = options
        self._served: set[TargetId] = set()
        self._bundles = self._compressible = 0
        self.warnings: dict[str, None] = {}

    def plan(self, data: memoryview, path: str, progress: Progress | None = None) -> RepairPlan:
        parts, allowance = _parts(data, path, self._options), Allowance()
        for part in parts:
            binary = Binary(data[part.offset : part.offset + part.size], part_name(path, part), allowance=allowance)
            with reading(binary.name, "build, copy or download it again"):
                for number, place in enumerate(binary.places()):
                    if edits := self._edits_for(binary, number, place):
                        part.edits[number] = edits
                    if progress:
                        progress("Reading", part.offset + place.offset + place.bundle.size, len(data))
        return RepairPlan(path, list(self.warnings), self._options, parts, data, self._served)

    def _edits_for(self, binary: Binary, number: int, place: Place) -> list[Edit]:
        if place.form == "embedded" or (place.form == "offload-binary" and (binary.image or binary.windows_program)):
            self.warnings[_FIXED] = None
            return []
        self._bundles += 1
        try:
            if edits := list(self._edits(binary, number, place)):
                _require_changeable(binary, place)
            return edits
        except RepairError as error:
            where = f", bundle {number}" if number else ""
            raise RepairError(f"{printable(binary.name)}{where}: {error}") from None

    def require_work(self, path: str) -> None:
        name = printable(path)
        if not self._bundles and _FIXED in self.warnings:
            raise RepairError(f"{name}: {_FIXED}, and it has no other. Build it again.")
        if not self._bundles:
            raise RepairError(f"{name}: it holds no device code. If it should, link it again with hipcc-py.")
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
            entries = _from_archives(place, options)
            yield Replace(entries)
        if options.strip_debug and not place.is_final:
            self.warnings["device code that is still to be linked keeps its debug information"] = None
        edits, served = plan_entries(entries, place.is_final, options)
        self._served |= served
        yield from edits

        if place.form in ("binary", "kpack"):
            self._compressible += 1
            storage, current = Storage(binary, options), place.bundle.compressed
            if (chosen := storage.choose(current, place.is_final)) != current:
                yield SetCompression(chosen)
                if chosen and not current and place.is_final and storage.warning:
                    self.warnings[storage.warning] = None


def _require_changeable(binary: Binary, place: Place) -> None:
    if place.bundle.unpacked and not place.bundle.unpacked.is_intact:
        raise RepairError("it does not match its hash, and a repair would hide that. Build, copy or download it again.")
    if binary.windows and place.form not in ("binary", "bare"):
        raise RepairError("in a Windows file, only a finished bundle can be changed. Link it first, or build it again.")
    if binary.image and binary.image.has_packed_addends:
        raise RepairError(PACKED)


def _from_archives(place: Place, options: RepairOptions) -> list[Entry]:
    if not (options.embed and place.wrappers):
        raise RepairError("its device code is in kpack archives. Give --embed with the program or library.")
    if not place.bundle.entries:
        raise RepairError("no kpack archive has its device code. Install the package that holds them.")
    return [HOST_ENTRY, *place.bundle.entries]
