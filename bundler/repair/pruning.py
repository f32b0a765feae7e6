"""Decides what becomes of each file of a package, and writes those that change. Folders and wheels share this."""

import csv
import hashlib
import io
import itertools
import os
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from hipcc_py.bundler.base.binary import decode, encode, map_file, pieces_of, release_pages
from hipcc_py.bundler.base.errors import Error, FormatError, printable, reading
from hipcc_py.bundler.base.output import reporting, write_chunks
from hipcc_py.bundler.check.check import check_binary
from hipcc_py.bundler.check.verdict import is_for_one_gpu
from hipcc_py.bundler.elf import archive, elf
from hipcc_py.bundler.files.containers import is_known
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.gpu.matching import choose, states
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC
from hipcc_py.bundler.offload import bundle

from . import tensile
from .applying import write_verified
from .options import Progress, RepairError, RepairOptions, no_progress
from .planning import Planner
from .verifying import verify

_MAX_THREADS = 8  # each holds a bundle in memory


def matters(name: str, head: memoryview) -> bool:
    return is_known(head) or tensile.is_index(name, head) or is_record(name)


def is_record(name: str) -> bool:
    return name.endswith(".dist-info/RECORD")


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
    served: set[TargetId] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    _loose: set[str] = field(default_factory=set)

    def run(self, sources: Mapping[str, str], progress: Progress) -> None:
        """`sources` has the path of each file that `matters`."""
        sizes = {name: os.path.getsize(path) for name, path in sources.items()}
        names, done, total = sorted(sizes, key=lambda name: -sizes[name]), 0, sum(sizes.values())
        pool = ThreadPoolExecutor(min(_MAX_THREADS, len(os.sched_getaffinity(0))))
        try:
            for name, _ in zip(names, pool.map(self._treat, names, (sources[each] for each in names)), strict=True):
                progress("Pruning", done := done + sizes[name], total)
        finally:
            pool.shutdown(cancel_futures=True)
        indexes = {name: path for name, path in sources.items() if tensile.is_index(name, map_file(path))}
        self.dropped.update(tensile.orphaned(indexes, self._loose - self.dropped, self.dropped))
        for name in filter(is_record, sources):
            self._update_record(name, sources[name])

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
        places = [(place.targets, place.damage) for place in binary.places()] if is_for_one_gpu(binary) else []
        if places:
            targets = [target for each, _ in places for target in each]
            served = {gpu for gpu in keep if any(choose(targets, state) for state in states(gpu))}
            self._loose.add(name)
            self.served.update(served)
            if keep and not served and all(each and not damage for each, damage in places):
                self.dropped.add(name)
            if name in self.dropped or binary.kind == "kpack":
                return True
            if not (self.options.rocm or self.options.strip_debug or check_binary(binary)):
                return True  # Tensile's many notes, for one, could be merged, but load as they are
        is_editable = elf.is_elf(data) or bundle.is_bundle(data) or archive.is_archive(data)
        return not is_editable or archive.is_thin(data) or any(each.magic == KPACK_MAGIC for each in binary.wrappers)

    def _rewrite(self, name: str, data: memoryview, shown: str) -> None:
        # Few loose files can be compressed, and their loaders may not expect it.
        options = self.options._replace(compress=None) if name in self._loose else self.options
        plan = Planner(options).plan(data, shown)
        self.served.update(plan.served)
        self.warnings += (f"{printable(shown)}: {each}" for each in plan.warnings)
        if plan.changes:
            output = self.scratch_for(name)
            with reporting(shown):
                write_verified(plan, output, no_progress)
            self.rewritten[name] = output
        elif plan.served:
            verify(plan, data, no_progress)
        self.faults += (each.with_place for each in plan.faults)

    def _update_record(self, name: str, source: str) -> None:
        top, text = os.path.dirname(os.path.dirname(name)), io.StringIO()
        try:
            rows = [row for row in csv.reader(decode(bytes(map_file(source))).splitlines()) if row]
        except csv.Error as error:
            raise Error(f"{printable(name)}: it is damaged ({error}); build the wheel again") from None
        files = [os.path.normpath(os.path.join(top, row[0])) for row in rows]
        if any(each in self.dropped or each in self.rewritten for each in files):
            csv.writer(text, lineterminator="\n").writerows(
                [row[0], *_digest_and_size(self.rewritten[file])] if file in self.rewritten else row
                for row, file in zip(rows, files, strict=True)
                if file not in self.dropped
            )
            output = self.scratch_for(name)
            write_chunks(output, [encode(text.getvalue())])
            self.rewritten[name] = output


def _digest_and_size(path: str) -> tuple[str, int]:
    digest, data = hashlib.sha256(), map_file(path)
    for piece in pieces_of([data]):
        digest.update(piece)
    return "sha256=" + urlsafe_b64encode(digest.digest()).decode().rstrip("="), len(data)
