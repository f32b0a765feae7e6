"""The device code of any file, piece by piece. Kernel lists, comparison and extraction all start here."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from . import bitcode
from .bundle import Entry
from .errors import FormatError, reading
from .locate import PayloadKind, binaries, payload_kind
from .matching import entry_target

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


def target_label(entry: Entry) -> str:
    return str(entry_target(entry) or entry.id)


def iter_device_code(path: StrPath) -> Iterator[DeviceCode]:
    """Each piece of device code at or under `path`, in file order. Damage raises a `FormatError`."""
    for binary in binaries(os.fspath(path)):
        with reading(binary.name, _CURE):
            for number, place in enumerate(binary.places()):
                if place.damage:
                    raise FormatError(f"the bundle at offset {place.offset}: {place.damage}")
                if place.form == "kpack":
                    raise FormatError("its device code is in a kpack file, which hipcc-py does not open")
                for entry in place.device_entries():
                    kind = payload_kind(entry.payload)
                    for data in bitcode.split_files(entry.payload) if kind == "bitcode" else [entry.payload]:
                        yield DeviceCode(binary.name, number, target_label(entry), kind, data)
