"""Opens files that hold other files: folders, static libraries, wheels, Debian and conda packages, and tar files."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, NamedTuple

from hipcc_py.bundler.base.binary import map_file, release_pages, starts_with
from hipcc_py.bundler.base.errors import Error, FormatError, printable
from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.elf import archive

from . import packages
from .carriers import CARRIERS
from .locate import Binary

MAX_DEPTH = 8

# Inside a folder or a package, only such names are opened: most compressed files there are documents.
_PACKAGE_NAME = re.compile(r".*\.(whl|conda|tar|tgz|tar\.(gz|xz|bz2|zst))", re.DOTALL)
_HEAD_SIZE = 64


class File(NamedTuple):
    """A file that is no container, or the reason why one could not be read."""

    parts: tuple[str, ...]  # its path, then its name in each wheel or archive on the way
    data: memoryview
    error: Error | None = None
    allowance: Allowance | None = None  # shared by all that came out of one file on disk

    @property
    def name(self) -> str:
        """As linkers write it: `libk.a(kern.o)`."""
        return "(".join(self.parts) + ")" * (len(self.parts) - 1)


class Container(NamedTuple):
    starts: Callable[[memoryview], bool]
    members: Callable[[File, Allowance], Iterator[File]]  # those that may hold device code, still packed


def binaries(path: str) -> Iterator[Binary]:
    """Each file at or under `path` that may hold device code."""
    return (Binary(file.data, file.name, file.parts, file.error, file.allowance) for file in walk(path))


def walk(path: str) -> Iterator[File]:
    """Each file at or under `path` that may hold device code. One bad member does not end the walk."""
    if not os.path.isdir(path):
        data = map_file(path)
        if not (is_known(data) or packages.is_zip(data) or packages.is_tar(data)):
            cause = "is no program, library, object, archive, bundle, code object or package" if data else "is empty"
            raise FormatError(f"{printable(path)}: the file {cause}; name one that a HIP compiler made")
        yield from _unpack_from_disk(path, data)
        return
    for found in _files_under(path):
        if isinstance(found, File):
            yield found
            continue
        try:
            data = map_file(found)
        except Error as error:
            yield File((found,), memoryview(b""), error)
            continue
        if _is_wanted(found, data):
            yield from _unpack_from_disk(found, data)


def is_known(data: memoryview) -> bool:
    return archive.is_archive(data) or any(carrier.starts(data) for carrier in CARRIERS.values())


def _is_wanted(name: str, head: memoryview) -> bool:
    return is_known(head) or bool(_PACKAGE_NAME.fullmatch(name))


def _files_under(top: str) -> Iterator[str | File]:
    """Regular files in name order. A link counts only if its file is not there under its own name."""
    folders, links, seen = [top], list[str](), set[str]()
    while folders:
        folder = folders.pop()
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            yield File((folder,), memoryview(b""), Error(f"{printable(folder)}: cannot list it: {error.strerror}"))
            continue
        folders += (entry.path for entry in reversed(entries) if entry.is_dir(follow_symlinks=False))
        links += (entry.path for entry in entries if entry.is_symlink() and os.path.isfile(entry.path))
        for entry in entries:
            if entry.is_file(follow_symlinks=False):
                seen.add(os.path.realpath(entry.path))
                yield entry.path
    for link in links:
        if (real := os.path.realpath(link)) not in seen:
            seen.add(real)
            yield link


def _unpack_from_disk(path: str, data: memoryview) -> Iterator[File]:
    allowance = Allowance.for_package(len(data)) if is_package(data) else Allowance()
    return _unpack(File((path,), data), allowance)


def _unpack(file: File, allowance: Allowance) -> Iterator[File]:
    try:
        if len(file.parts) > MAX_DEPTH:
            raise FormatError(f"archives are nested more than {MAX_DEPTH} deep")
        if container := next((each for each in CONTAINERS if each.starts(file.data)), None):
            for member in container.members(file, allowance):
                yield from [member] if member.error else _unpack(member, allowance)
        else:
            yield file._replace(allowance=allowance)
    except Error as error:
        yield file._replace(error=error)
    release_pages(file.data)


def _archive_members(file: File, allowance: Allowance) -> Iterator[File]:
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
            lost = File(parts, memoryview(b""))
            yield lost._replace(error=Error(f"{printable(lost.name)}: {error}"))
            continue
        if _is_wanted(member.name, data):
            yield File(parts, data)


def _members_by(
    read: Callable[[memoryview, Allowance], Iterator[tuple[str, IO[bytes], int]]], file: File, allowance: Allowance
) -> Iterator[File]:
    with packages.reporting_damage(file.name):
        for name, stream, size in read(file.data, allowance):
            if _is_wanted(name, memoryview(head := stream.read(_HEAD_SIZE))):
                yield File((*file.parts, name), packages.unpacked(head, stream, size))


def is_package(data: memoryview) -> bool:
    return packages.is_zip(data) or packages.is_tar(data) or starts_with(data, archive.MAGIC + b"debian-binary")


CONTAINERS = (
    Container(archive.is_archive, _archive_members),  # a .deb is one too, of tar files
    Container(packages.is_zip, partial(_members_by, packages.zip_members)),  # a .conda holds tar files
    Container(packages.is_tar, partial(_members_by, packages.tar_members)),
)
