"""Yields the device code of any file, piece by piece. Kernel lists, comparison and extraction all start here."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hipcc_py.bundler.base.errors import Error, FormatError, NewerFormat, reading
from hipcc_py.bundler.llvm import bitcode

from .containers import binaries
from .locate import Binary
from .place import PayloadKind, Place, payload_kind

StrPath = str | os.PathLike[str]

_CURE = "`hipcc-py check` says more"


class DeviceCode(NamedTuple):
    """One code object, bitcode module or other payload."""

    file: str  # such as `libk.a(kern.o)`
    bundle: int  # numbered from 0, in file order
    target: str  # the target ID, or the whole entry ID if that names none
    kind: PayloadKind
    data: memoryview

    @property
    def where(self) -> str:
        """Its name in an error message."""
        return f"{self.file}, bundle {self.bundle}, {self.target}"


def iter_device_code(path: StrPath) -> Iterator[DeviceCode]:
    """Each piece of device code at or under `path`, in file order. Damage raises a `FormatError`."""
    for binary in binaries(os.fspath(path)):
        with reading(binary.name, _CURE):
            for number, place in enumerate(binary.places()):
                if place.damage:
                    raise (NewerFormat if place.is_newer else FormatError)(place.damage)
                if place.form == "kpack" and not place.bundle.entries:
                    raise FormatError("its device code is in kpack archives, and none is found")
                yield from _pieces(binary, number, place)


def readable_device_code(path: StrPath) -> Iterator[DeviceCode]:
    """The same, but passing over files and bundles that cannot be read, for a caller that has reported them."""
    for binary in binaries(os.fspath(path)):
        with suppress(Error):
            for number, place in enumerate(binary.places()):
                yield from _pieces(binary, number, place)


def _pieces(binary: Binary, number: int, place: Place) -> Iterator[DeviceCode]:
    for entry in place.device_entries():
        kind = payload_kind(entry.payload)
        modules = bitcode.split_files(entry.payload) if kind == "bitcode" else [entry.payload]
        for data in modules:
            yield DeviceCode(binary.name, number, str(entry.target or entry.id), kind, data)
