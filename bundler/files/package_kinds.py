"""Recognises packages by their first bytes and their names. Their readers take long to import, and come later."""

import re

from hipcc_py.bundler.base.binary import starts_with
from hipcc_py.bundler.elf import archive

GZIP, XZ, BZIP2, ZSTD = b"\x1f\x8b", b"\xfd7zXZ\0", b"BZh", b"\x28\xb5\x2f\xfd"

# Inside a folder or a package, only such names are opened: most compressed files there are documents.
_OPENED = r"\.(whl|zip|conda|deb|egg|jar|nupkg|tar|tar\.(gz|xz|bz2|zst)|tgz|txz|tbz2?|tzst)\Z"
_COMPRESSED_BINARY = r"\.(so(\.\d+)*|[ao]|co|hsaco|hipfb|bc|kpack|dll|exe)\.(gz|xz|bz2|zst)\Z"
_UNOPENED = r"\.(rpm|7z|rar|msi|appimage|cpio(\.\w+)?|tar\.(lz4?|lzma|lzo|br|z))\Z"
_UNOPENED_MAGICS = (
    b"\xed\xab\xee\xdb",  # RPM
    b"7z\xbc\xaf\x27\x1c",
    b"Rar!\x1a\x07",
    b"MSCF\0\0\0\0",  # a cabinet
    b"hsqs",  # SquashFS, as in a snap
    b"#!/usr/bin/env run-singularity",
)


def is_zip(data: memoryview) -> bool:
    return bytes(data[:4]) in (b"PK\x03\x04", b"PK\x05\x06")


def is_compressed(data: memoryview) -> bool:
    return bytes(data[:6]).startswith((GZIP, XZ, BZIP2, ZSTD))


def is_tar(data: memoryview) -> bool:
    """Whether it is one, or is compressed as one may be."""
    return starts_with(data, b"ustar", 257) or is_compressed(data)


def is_package(data: memoryview) -> bool:
    is_deb = starts_with(data, archive.MAGIC + b"debian-binary")
    return is_zip(data) or is_tar(data) or is_deb or is_unopened("", data)


def has_opened_name(name: str) -> bool:
    return re.search(_OPENED, name, re.IGNORECASE) is not None or names_compressed_binary(name)


def names_compressed_binary(name: str) -> bool:
    return re.search(_COMPRESSED_BINARY, name, re.IGNORECASE) is not None


def is_unopened(name: str, head: memoryview) -> bool:
    """Whether it is a package of a kind that we do not read."""
    return bytes(head[:32]).startswith(_UNOPENED_MAGICS) or re.search(_UNOPENED, name, re.IGNORECASE) is not None
