"""Gives a lazy view of one file, which the carriers search for device code."""

from functools import cached_property

from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import DT_FLAGS_1, Image
from hipcc_py.bundler.host.wrappers import Wrapper, read_wrappers
from hipcc_py.bundler.offload import kpack

from .place import payload_kind

_DF_1_PIE = 0x08000000


class FileView:
    def __init__(self, data: memoryview, name: str, allowance: Allowance | None = None) -> None:
        self.data, self.name = data, name
        self._allowance = allowance or Allowance()
        self._allowance_at: dict[int, Allowance] = {}  # as it stood before the bundle at each offset

    @cached_property
    def host(self) -> elf.Elf | None:
        is_host = elf.is_elf(self.data) and payload_kind(self.data) != "code-object"
        return elf.Elf(self.data) if is_host else None

    @cached_property
    def image(self) -> Image | None:
        """The loader's view, if the file is a linked program or library."""
        return Image(self.host) if self.host and self.host.header.type in (elf.ET_EXEC, elf.ET_DYN) else None

    @cached_property
    def wrappers(self) -> list[Wrapper]:
        return read_wrappers(self.image) if self.image else []

    @property
    def kind(self) -> str:
        if self.image:
            file = self.image.elf
            is_pie = self.image.tags.get(DT_FLAGS_1, 0) & _DF_1_PIE or file.segments_of(elf.PT_INTERP)
            return "executable" if is_pie or file.header.type == elf.ET_EXEC else "shared-library"
        if self.host:
            return "object"
        kind = payload_kind(self.data)
        if kind != "other":
            return kind
        return {elf.MAGIC: "unknown", kpack.MAGIC: "kpack"}.get(bytes(self.data[:4]), "bundle")

    def allowance_at(self, offset: int) -> Allowance:
        """A bundle is paid for once, however often it is read."""
        if offset in self._allowance_at:
            return self._allowance_at[offset].copy()
        self._allowance_at[offset] = self._allowance.copy()
        return self._allowance
