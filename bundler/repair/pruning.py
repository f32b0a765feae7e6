"""Decides what becomes of each file of a package, and writes those that change. Folders and wheels share this."""

import itertools
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from hipcc_py.bundler.base.binary import map_file, release_pages
from hipcc_py.bundler.base.errors import FormatError, printable, reading
from hipcc_py.bundler.base.output import reporting, write_chunks
from hipcc_py.bundler.check import sets
from hipcc_py.bundler.check.check import check_binary
from hipcc_py.bundler.check.requirements import KPACK_SINCE
from hipcc_py.bundler.elf import archive, elf
from hipcc_py.bundler.files.containers import is_known
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.matching import serves
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC
from hipcc_py.bundler.offload import bundle
from hipcc_py.bundler.windows.headers import is_windows

from . import manifests, tensile
from .applying import write_verified
from .options import Progress, RepairError, RepairOptions, no_progress, release_name
from .planning import RepairPlanner
from .verifying import verify

_MAX_THREADS = 8  # each holds a bundle in memory


def matters(name: str, head: memoryview) -> bool:
    return is_known(head) or tensile.may_be_index(name, head) or manifests.is_manifest(name)


class NumberedFiles:
    """Paths in a scratch folder. With numbers, no name from a package ever becomes a path."""

    def __init__(self, folder: str) -> None:
        self._folder, self._numbers = folder, itertools.count()

    def new_path(self) -> str:
        return os.path.join(self._folder, str(next(self._numbers)))


@dataclass
class Pruning:
    """Files go by their names within the package."""

    package: str
    options: RepairOptions
    scratch_for: Callable[[str], str]  # where to write the new version of a file
    rewritten: dict[str, str] = field(default_factory=dict)  # and where each new version is
    dropped: set[str] = field(default_factory=set)
    dropped_links: set[str] = field(default_factory=set)
    served: set[TargetId] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _loose: set[str] = field(default_factory=set)

    def run(self, sources: Mapping[str, str], links_to: Callable[[set[str]], set[str]], progress: Progress) -> None:
        """`sources` has the path of each file that `matters`. `links_to` gives the symbolic links to some files."""
        self._drop_unused_alternatives(sources)
        sizes = {name: os.path.getsize(path) for name, path in sources.items() if name not in self.dropped}
        names, done, total = sorted(sizes, key=lambda name: -sizes[name]), 0, sum(sizes.values())
        pool = ThreadPoolExecutor(min(_MAX_THREADS, len(os.sched_getaffinity(0))))
        try:
            for name, _ in zip(names, pool.map(self._treat, names, (sources[each] for each in names)), strict=True):
                progress("Pruning", done := done + sizes[name], total)
        finally:
            pool.shutdown(cancel_futures=True)
        indexes = {name: path for name, path in sources.items() if tensile.may_be_index(name, map_file(path))}
        self.dropped.update(tensile.orphaned(indexes, self._loose - self.dropped, self.dropped))
        self.dropped_links = links_to(self.dropped)
        for name in filter(manifests.is_manifest, sources):
            self._update_manifest(name, sources[name])

    def _drop_unused_alternatives(self, sources: Mapping[str, str]) -> None:
        """Of libraries that are each named for a GPU, those that no kept GPU loads go, if another one stays."""
        groups: dict[str, dict[str, bool]] = {}  # whether each member is used
        for name, path in sources.items():
            if not self.options.keep or (pattern := sets.without_gpu(name)) == name:
                continue
            binary = Binary(map_file(path), os.path.join(self.package, name))
            if not sets.is_for_one_gpu(binary) and sets.is_named_for_its_gpu(binary, name):
                targets = [target for place in binary.places() for target in place.targets]
                groups.setdefault(pattern, {})[name] = any(serves(targets, gpu) for gpu in self.options.keep)
        for members in groups.values():
            if any(members.values()):
                self.dropped.update(name for name, is_used in members.items() if not is_used)

    def _treat(self, name: str, source: str) -> None:
        data, shown = map_file(source), os.path.join(self.package, name)
        try:
            with reading(shown):
                if not self._is_settled(name, Binary(data, shown)):
                    self._rewrite(name, data, shown)
        except (RepairError, FormatError) as error:
            self.faults.append(f"{error}\n  The file is left as it was.")
        release_pages(data)

    def _is_settled(self, name: str, binary: Binary) -> bool:
        """Whether it goes whole, or stays as it is."""
        data, keep = binary.data, self.options.keep
        places = [(place.targets, place.damage) for place in binary.places()] if sets.is_for_one_gpu(binary) else []
        if places:
            targets = [target for each, _ in places for target in each]
            served = {gpu for gpu in keep if serves(targets, gpu)}
            self._loose.add(name)
            self.served.update(served)
            if keep and not served and all(each and not damage for each, damage in places):
                self.dropped.add(name)
            if name in self.dropped or binary.kind == "kpack":
                return True
            if not (self.options.rocm or self.options.strip_debug or check_binary(binary)):
                return True  # Tensile's many notes, for one, could be merged, but load as they are
        if any(each.magic == KPACK_MAGIC for each in binary.wrappers):
            if self.options.rocm and self.options.rocm < KPACK_SINCE:
                cause = f"its device code is in kpack archives, which {release_name(self.options.rocm)} does not read"
                raise RepairError(f"{printable(binary.name)}: {cause}. Repair it alone, with --embed.")
            return True
        is_editable = elf.is_elf(data) or is_windows(data) or bundle.is_bundle(data) or archive.is_archive(data)
        return not is_editable or archive.is_thin(data)

    def _rewrite(self, name: str, data: memoryview, shown: str) -> None:
        # Few loose files can be compressed, and their loaders may not expect it.
        options = self.options._replace(compress=None) if name in self._loose else self.options
        plan = RepairPlanner(options).plan(data, shown)
        self.served.update(plan.served)
        if plan.changes:
            output = self.scratch_for(name)
            with reporting(shown):
                write_verified(plan, output, no_progress)
            self.rewritten[name] = output
        elif plan.served:
            verify(plan, data, no_progress)
        self.warnings += (f"{printable(shown)}: {each}" for each in plan.warnings)
        self.faults += (each.with_place for each in plan.faults)

    def _update_manifest(self, name: str, source: str) -> None:
        changes = manifests.Changes(self.dropped | self.dropped_links, self.rewritten)
        if (contents := manifests.updated(name, map_file(source), changes)) is not None:
            output = self.scratch_for(name)
            write_chunks(output, [contents])
            self.rewritten[name] = output
