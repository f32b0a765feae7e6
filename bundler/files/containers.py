"""Opens files that hold other files: folders, static libraries, wheels, zip and tar files, .deb and .conda."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file, release_pages
from hipcc_py.bundler.base.errors import Error, FormatError, NotOpened, printable
from hipcc_py.bundler.base.folders import entries_under
from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.elf import archive
from hipcc_py.bundler.offload import kpack
from hipcc_py.bundler.windows.headers import is_windows

from . import package_kinds
from .carriers import CARRIERS
from .file_view import PackagedArchives
from .locate import Binary
from .package_kinds import is_package

MAX_DEPTH = 8
MAX_KPACK_ARCHIVES = 512  # in one package; each holds a file descriptor

_HEAD_SIZE = 64


class FoundFile(NamedTuple):
    """A file that is no container, or the reason why one could not be read."""

    parts: tuple[str, ...]  # its path, then its name in each wheel or archive on the way
    data: memoryview
    error: Error | None = None
    allowance: Allowance | None = None  # shared by all that came out of one file on disk
    packaged_archives: PackagedArchives | None = None  # of the package that it is in
    depth: int = 0  # how often it was compressed as a whole. It keeps its name, and so its set of alternatives

    @property
    def name(self) -> str:
        return nested_name(self.parts)


def nested_name(parts: Sequence[str]) -> str:
    """As linkers write it: `libk.a(kern.o)`."""
    return "(".join(parts) + ")" * (len(parts) - 1)


class Container(NamedTuple):
    starts: Callable[[memoryview], bool]
    members: Callable[[FoundFile, Allowance], Iterator[FoundFile]]  # those that may hold device code, still packed


def binaries(path: str) -> Iterator[Binary]:
    """Each file at or under `path` that may hold device code."""
    for file in walk(path):
        yield Binary(file.data, file.name, file.parts, file.error, file.allowance, file.packaged_archives)


def walk(path: str) -> Iterator[FoundFile]:
    """Each file at or under `path` that may hold device code. One bad member does not end the walk."""
    if not os.path.isdir(path):
        data = map_file(path)
        if not (is_known(data) or is_package(data) or package_kinds.is_unopened(path, data)):
            cause = "is no program, library, object, archive, bundle, code object or package" if data else "is empty"
            raise FormatError(f"{printable(path)}: the file {cause}; name one that a HIP compiler made")
        yield from _unpack_from_disk(path, data)
        return
    for found in _files_under(path):
        if isinstance(found, FoundFile):
            yield found
            continue
        try:
            data = map_file(found)
        except Error as error:
            yield FoundFile((found,), memoryview(b""), error)
            continue
        if found.endswith((".whl", ".zip", ".conda", ".deb")) and not is_package(data) and not is_known(data):
            yield FoundFile((found,), data, FormatError("it is named as a package, but does not start as one"))
        elif _is_wanted(found, data):
            yield from _unpack_from_disk(found, data)


def is_known(data: memoryview) -> bool:
    return archive.is_archive(data) or is_windows(data) or any(carrier.starts(data) for carrier in CARRIERS.values())


def _is_wanted(name: str, head: memoryview) -> bool:
    return is_known(head) or package_kinds.has_opened_name(name) or package_kinds.is_unopened(name, head)


def _files_under(top: str) -> Iterator[str | FoundFile]:
    """Regular files in name order. A link counts only if its file is not there under its own name."""
    links, seen, errors = list[str](), set[str](), list[OSError]()
    for entry in entries_under(top, lambda entry: entry.is_dir(follow_symlinks=False), errors.append):
        if entry.is_file(follow_symlinks=False):
            seen.add(os.path.realpath(entry.path))
            yield entry.path
        elif entry.is_symlink() and os.path.isfile(entry.path):
            links.append(entry.path)
    for error in errors:
        cause = f"{printable(error.filename)}: cannot list it: {error.strerror}"
        yield FoundFile((error.filename,), memoryview(b""), Error(cause))
    for link in links:
        if (real := os.path.realpath(link)) not in seen:
            seen.add(real)
            yield link


def _unpack_from_disk(path: str, data: memoryview) -> Iterator[FoundFile]:
    allowance = Allowance.for_package(len(data)) if is_package(data) else Allowance()
    return _unpack(FoundFile((path,), data), allowance)


def _unpack(file: FoundFile, allowance: Allowance) -> Iterator[FoundFile]:
    try:
        if len(file.parts) + file.depth > MAX_DEPTH:
            raise FormatError(f"archives are nested more than {MAX_DEPTH} deep")
        if container := next((each for each in CONTAINERS if each.starts(file.data)), None):
            for member in container.members(file, allowance):
                if member.error:
                    yield member
                else:
                    yield from _unpack(member, allowance)
        elif package_kinds.is_unopened(file.parts[-1], file.data):
            raise NotOpened("hipcc-py does not open this kind of package; unpack it yourself")
        else:
            yield file._replace(allowance=allowance)
    except Error as error:
        yield file._replace(error=error)
    release_pages(file.data)


def _archive_members(file: FoundFile, allowance: Allowance) -> Iterator[FoundFile]:
    thin = archive.is_thin(file.data)
    if thin and len(file.parts) > 1:
        raise FormatError("a thin archive inside another file cannot hold its members")
    uses: dict[str, int] = {}
    for member in archive.read_archive(file.data, file.parts[0]):
        count = uses[member.name] = uses.get(member.name, 0) + 1
        parts = (*file.parts, member.name + (f"~{count}" if count > 1 else ""))
        try:
            data = (map_file(member.path) if thin else file.data)[member.offset : member.offset + member.size]
        except Error as error:
            lost = FoundFile(parts, memoryview(b""))
            yield lost._replace(error=Error(f"{printable(lost.name)}: {error}"))
            continue
        if _is_wanted(member.name, data):
            yield FoundFile(parts, data)


def _package_members(file: FoundFile, allowance: Allowance) -> Iterator[FoundFile]:
    from . import packages

    read = packages.zip_members if package_kinds.is_zip(file.data) else packages.tar_members

    @cache
    def kpack_archives() -> dict[str, memoryview]:
        """A tar file can only be read from its start, so one more pass takes them all."""
        found: dict[str, memoryview] = {}
        # The first pass meets any damage too, and reports it.
        with suppress(FormatError), packages.reporting_damage(file.name):
            for name, stream, size in read(file.data, Allowance.for_package(len(file.data))):
                head = stream.read(len(kpack.MAGIC))
                if (head == kpack.MAGIC or name.endswith(".kpack")) and len(found) < MAX_KPACK_ARCHIVES:
                    found[name] = packages.unpacked(head, stream, size, is_kept=True)
        return found

    with packages.reporting_damage(file.name):
        if package_kinds.is_compressed(file.data) and not package_kinds.is_tar(head := packages.first_block(file.data)):
            if is_known(head):  # as in libk.so.gz
                yield file._replace(data=packages.decompressed(file.data, allowance), depth=file.depth + 1)
                return
            if head and package_kinds.names_compressed_binary(file.parts[-1]):  # but ld.so.8.gz is a manual page
                return
        for name, stream, size in read(file.data, allowance):
            if _is_wanted(name, memoryview(start := stream.read(_HEAD_SIZE))):
                yield FoundFile(
                    (*file.parts, name), packages.unpacked(start, stream, size), packaged_archives=kpack_archives
                )


CONTAINERS = (
    Container(archive.is_archive, _archive_members),  # a .deb is one too, of tar files
    Container(package_kinds.is_zip, _package_members),  # a .conda holds tar files
    Container(package_kinds.is_tar, _package_members),
)
