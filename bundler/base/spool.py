"""Gathers unpacked bytes. Many go to a file with no name, which takes no memory and is gone however we end."""

import io
import mmap
from typing import BinaryIO

from .errors import Error

_LARGEST_IN_MEMORY = 64 << 20


class Spool:
    def __init__(self, size: int, is_kept: bool = False) -> None:
        """Bytes that are kept beside others go to a file however few they are."""
        self._file: BinaryIO = io.BytesIO()
        if is_kept or size > _LARGEST_IN_MEMORY:
            import tempfile

            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115

    def write(self, data: bytes) -> int:
        try:
            rest = memoryview(data)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise Error(
                f"cannot unpack into the temporary folder: {error.strerror}; set TMPDIR to one with room"
            ) from None
        return len(data)

    def view(self) -> memoryview:
        with self._file as file:
            if isinstance(file, io.BytesIO):
                return memoryview(file.getvalue())
            return memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) if file.tell() else b"")
