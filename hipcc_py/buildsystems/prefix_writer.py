"""Makes a folder match a plan, without harm to anything else in it.

A manifest lists each entry that we wrote, with a digest. Only an entry that still has its digest is ever replaced or
removed, and one that is already right is left untouched, so that no build sees a change.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.base.output import new_folder, reporting, staged
from hipcc_py.bundler.base.temporary_folders import empty_folder
from hipcc_py.console.errors import UsageError
from hipcc_py.toolchain.prefix_marker import MARKER, StalePrefix, read_marker

from .prefix_plan import Entry, Link, PlainFile

_MANIFEST = "share/hipcc-py/manifest"
_RECORDS = (MARKER, _MANIFEST)  # ours by their names, however damaged
_LARGEST_FILE = 1 << 24


def write_prefix(prefix: Path, plan: Mapping[str, Entry]) -> None:
    if os.path.lexists(prefix) and not prefix.is_dir():
        raise UsageError(f"{printable(str(prefix))} is not a folder; name another place for the prefix")
    with new_folder(str(prefix)), reporting(str(prefix)), _locked(prefix), _whole_or_empty(prefix):
        with suppress(StalePrefix):
            read_marker(str(prefix))  # refuses a later format
        ours = _intact_entries(prefix)
        plan = _without_conflicts(prefix, plan, ours)
        wanted = {path: digest(entry) for path, entry in plan.items()}
        # Claimed before they are written, so that a run that is cut short can be repeated.
        _write(prefix / _MANIFEST, _manifest({*ours.items(), *wanted.items()}))
        for path in ours.keys() - wanted.keys():
            (prefix / path).unlink()
        for path, entry in plan.items():
            _write(prefix / path, entry)
        _write(prefix / _MANIFEST, _manifest(wanted.items()))


@contextmanager
def _locked(prefix: Path) -> Iterator[None]:
    """`HIP_PATH=$(hipcc-py prefix)` may well run in many jobs at once."""
    descriptor = os.open(prefix, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def _whole_or_empty(prefix: Path) -> Iterator[None]:
    """An older prefix is never taken down. The next run finishes its update."""
    was_empty = not os.listdir(prefix)
    try:
        yield
    except BaseException:
        if was_empty:
            empty_folder(str(prefix))
        raise


def _intact_entries(prefix: Path) -> dict[str, str]:
    manifest = _read(prefix / _MANIFEST)
    if not isinstance(manifest, PlainFile):
        return {}
    intact = {}
    for line in manifest.contents.splitlines():
        recorded, _, path = os.fsdecode(line).partition(" ")
        is_inside = path.isprintable() and not {"", ".", ".."} & set(path.split("/")) and not _obstacle(prefix, path)
        if is_inside and (entry := _read(prefix / path)) and digest(entry) == recorded:
            intact[path] = recorded
    return intact


def _without_conflicts(prefix: Path, plan: Mapping[str, Entry], ours: Mapping[str, str]) -> dict[str, Entry]:
    free, conflicts = {}, set()
    for path, entry in plan.items():
        taken = _obstacle(prefix, path)
        if not taken and os.path.lexists(prefix / path) and path not in _RECORDS:
            found = _read(prefix / path)
            taken = None if found and digest(found) == digest(entry) else path
        if not taken or taken in ours:
            free[path] = entry
        elif not (isinstance(entry, Link) and entry.optional):
            conflicts.add(taken)
    if conflicts:
        names = "".join(f"    {printable(path)}\n" for path in sorted(conflicts))
        cause = "already holds these, which hipcc-py did not write or which were changed since"
        raise UsageError(f"{printable(str(prefix))} {cause}:\n{names}  Move them away, or name another folder.")
    return free


def _obstacle(prefix: Path, path: str) -> str | None:
    """A parent of `path` that is no real folder. Through a link we would write outside the prefix."""
    for parent in reversed(Path(path).parents[:-1]):
        place = prefix / parent
        if os.path.islink(place) or (os.path.exists(place) and not os.path.isdir(place)):
            return str(parent)
    return None


def _manifest(digests: Iterable[tuple[str, str]]) -> PlainFile:
    return PlainFile(os.fsencode("".join(f"{recorded} {path}\n" for path, recorded in sorted(digests))))


def _read(path: Path) -> Entry | None:
    if os.path.islink(path):
        return Link(os.readlink(path))
    if os.path.isfile(path) and path.stat().st_size < _LARGEST_FILE:
        return PlainFile(path.read_bytes(), executable=bool(path.stat().st_mode & 0o100))
    return None


def _write(path: Path, entry: Entry) -> None:
    if _read(path) == (Link(entry.target) if isinstance(entry, Link) else entry):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(entry, Link):
        path.unlink(missing_ok=True)
        path.symlink_to(entry.target)
        return
    with staged(str(path)) as temporary:
        mode = 0o777 if entry.executable else 0o666
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            file.write(entry.contents)


def digest(entry: Entry) -> str:
    data = b"file " + entry.contents if isinstance(entry, PlainFile) else b"link " + os.fsencode(entry.target)
    return hashlib.sha256(data).hexdigest()[:16]
