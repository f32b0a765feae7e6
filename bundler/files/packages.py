"""Reads the members of zip and tar files, within the limits on unpacking. No name from one ever becomes a path."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import zstandard

from hipcc_py.bundler.base.binary import release_pages, starts_with
from hipcc_py.bundler.base.errors import Error, FormatError, NotOpened, printable
from hipcc_py.bundler.base.limits import Allowance, Tally
from hipcc_py.bundler.base.spool import Spool

from .package_kinds import BZIP2, GZIP, XZ, ZSTD

Member = tuple[str, IO[bytes], int]  # its name, contents and size

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    GZIP: gzip.open,
    XZ: lzma.open,
    BZIP2: bz2.open,
    ZSTD: lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
}
# These libraries report damage with whatever error their parser happens to meet.
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, zstandard.ZstdError, EOFError, OSError)
_ODD_DAMAGE = (ValueError, RuntimeError, OverflowError, IndexError)
_STEP, _ENCRYPTED = 1 << 20, 1
MAX_MEMBERS, _MAX_HEADER_SIZE = 1_000_000, 1 << 20


@contextmanager
def reporting_damage(name: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, *_ODD_DAMAGE) as error:
        raise FormatError(f"the package is damaged ({printable(str(error))})") from None
    except FormatError:
        raise
    except Error as error:
        raise Error(f"{printable(name)}: {error}") from None


def open_zip(data: memoryview) -> zipfile.ZipFile:
    package, size = zipfile.ZipFile(io.BufferedReader(_Reader(data))), len(data)
    Tally("the zip file's members", size).add(sum(min(size, each.compress_size) for each in package.infolist()))
    # zipfile unpacks the other methods without bound, however little is asked for.
    if any(each.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for each in package.infolist()):
        raise NotOpened("it is not compressed as wheels are; unzip it yourself")
    if any(each.flag_bits & _ENCRYPTED for each in package.infolist()):
        raise NotOpened("it is encrypted; unzip it yourself")
    return package


def zip_members(data: memoryview, allowance: Allowance) -> Iterator[Member]:
    package = open_zip(data)
    for member in package.infolist():
        _charge(member.filename, member.file_size, allowance)
        with package.open(member) as stream:
            yield member.filename, stream, member.file_size


def tar_members(data: memoryview, allowance: Allowance) -> Iterator[Member]:
    metered: Any = _Metered(_decompressed(data))
    with tarfile.open(fileobj=metered, mode="r|") as package:
        for count, member in enumerate(package):
            if count == MAX_MEMBERS:
                raise FormatError(f"the tar file has more than the limit of {MAX_MEMBERS} members")
            _charge(member.name, member.size + member.offset_data - member.offset, allowance)
            metered.limit = member.offset_data + member.size + _MAX_HEADER_SIZE
            if member.isfile() and (contents := package.extractfile(member)):
                yield member.name.removeprefix("./"), contents, member.size
    if not metered.last.endswith(bytes(tarfile.BLOCKSIZE)):  # tarfile takes a cut between members for the end
        raise FormatError("the tar file is cut off")


def first_block(data: memoryview) -> memoryview:
    """The first block of what a compressed file holds. Empty if it is damaged."""
    with suppress(*_DAMAGE, *_ODD_DAMAGE):
        return memoryview(_decompressed(data).read(tarfile.BLOCKSIZE))
    return data[:0]


def decompressed(data: memoryview, allowance: Allowance) -> memoryview:
    """All that one compressed file holds. It does not state its size."""
    stream, contents = _decompressed(data), Spool(0, is_kept=True)
    while piece := stream.read(_STEP):
        allowance.admit(len(piece), 0, "a further piece of it")
        allowance.spend(contents.write(piece))
    return contents.view()


def _decompressed(data: memoryview) -> Any:
    stream = io.BufferedReader(_Reader(data))
    return next((opener(stream) for magic, opener in _DECOMPRESSORS.items() if starts_with(data, magic)), stream)


def unpacked(head: bytes, rest: IO[bytes], size: int, is_kept: bool = False) -> memoryview:
    contents = Spool(size, is_kept)
    contents.write(head)
    while piece := rest.read(_STEP):
        contents.write(piece)
    return contents.view()


def _charge(name: str, size: int, allowance: Allowance) -> None:
    allowance.admit(size, 0, f"member {name[:200]!r}")
    allowance.spend(size)


class _Metered:
    """Stops a tar header that claims to be huge, which tarfile would read into memory."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self._position = stream, 0
        self.limit, self.last = _MAX_HEADER_SIZE, b""

    def read(self, size: int) -> bytes:
        if self._position > self.limit:
            raise FormatError(f"a header in the tar file passes the limit of {_MAX_HEADER_SIZE} bytes")
        piece = self._stream.read(size)
        self._position += len(piece)
        self.last = self.last[-tarfile.BLOCKSIZE :] + piece[-tarfile.BLOCKSIZE :]
        return piece


class _Reader(io.RawIOBase):
    """Mapped bytes as a file. `io.BytesIO` would copy them."""

    def __init__(self, data: memoryview) -> None:
        self._data, self._position = data, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, len(self._data))[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        piece = self._data[self._position : self._position + len(buffer)]
        buffer[: len(piece)] = piece
        if self._position >> 25 != (self._position + len(piece)) >> 25:
            release_pages(self._data)
        self._position += len(piece)
        return len(piece)
