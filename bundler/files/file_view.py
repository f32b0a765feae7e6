"""Gives a lazy view of one file, which the carriers search for device code."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import DT_FLAGS_1, Image
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.wrappers import Wrapper, read_windows_wrappers, read_wrappers
from hipcc_py.bundler.offload import bundle, compression, kpack, offload_binary
from hipcc_py.bundler.windows import headers

from .place import payload_kind

if TYPE_CHECKING:
    from hipcc_py.bundler.windows import coff

PackagedArchives = Callable[[], Mapping[str, memoryview]]  # gives the kpack archives of a package, by name

_DF_1_PIE = 0x08000000
# A Windows file with device code holds one of these.
_MARKS = (b".hip", bundle.MAGIC, compression.MAGIC, offload_binary.MAGIC, elf.MAGIC + b"\x02\x01\x01\x40")
_RUNTIME = r"libamdhip64\.so\.(\d{1,3})|amdhip64_(\d{1,3})\.dll"


class FileView:
    def __init__(
        self,
        data: memoryview,
        name: str,
        parts: tuple[str, ...] = (),
        allowance: Allowance | None = None,
        packaged_archives: PackagedArchives | None = None,
    ) -> None:
        self.data, self.name, self.parts = data, name, parts or (name,)
        self.packaged_archives = packaged_archives
        self.gpus: Sequence[TargetId] = ()  # if there are any, only their kpack archives are opened
        self._allowance = allowance or Allowance()
        self._allowance_at: dict[int, Allowance] = {}  # as it stood before the bundle at each offset

    @cached_property
    def host(self) -> elf.Elf | None:
        is_host = elf.is_elf(self.data) and payload_kind(self.data) != "code-object"
        return elf.Elf(self.data) if is_host else None

    @cached_property
    def image(self) -> Image | None:
        """The loader's view, if the file is a linked ELF program or library."""
        return Image(self.host) if self.host and self.host.header.type in (elf.ET_EXEC, elf.ET_DYN) else None

    @cached_property
    def windows_program(self) -> "coff.Program | None":
        """The same for a Windows program or DLL, unless it is sure to have no device code."""
        if not (headers.is_linked(self.data) and headers.headers_of_program(self.data) and self._is_marked()):
            return None
        from hipcc_py.bundler.windows import coff

        return coff.Program(self.data)

    @cached_property
    def windows_object(self) -> "coff.Object | None":
        if not headers.is_object(self.data):
            return None
        headers.require_whole_object(self.data)
        if not self._is_marked():
            return None
        from hipcc_py.bundler.windows import coff

        return coff.Object(self.data)

    @property
    def windows(self) -> "coff.Program | coff.Object | None":
        return self.windows_program or self.windows_object

    @cached_property
    def wrappers(self) -> list[Wrapper]:
        if self.windows_program:
            return read_windows_wrappers(self.windows_program)
        return read_wrappers(self.image) if self.image else []

    @property
    def runtime(self) -> tuple[str, int] | None:
        """The name and the major version of the HIP runtime that a linked file needs."""
        if (linked := self.image or self.windows_program) is None:
            return None
        matches = (re.fullmatch(_RUNTIME, name, re.IGNORECASE) for name in linked.needed)
        return next(((match[0], int(match[1] or match[2])) for match in matches if match), None)

    @property
    def kind(self) -> str:
        if self.image:
            file = self.image.elf
            is_pie = self.image.tags.get(DT_FLAGS_1, 0) & _DF_1_PIE or file.segments_of(elf.PT_INTERP)
            return "executable" if is_pie or file.header.type == elf.ET_EXEC else "shared-library"
        if headers.is_linked(self.data):
            return "shared-library" if headers.is_dll(self.data) else "executable"
        if self.host or headers.is_object(self.data):
            return "object"
        kind = payload_kind(self.data)
        if kind != "other":
            return kind
        return {elf.MAGIC: "unknown", kpack.MAGIC: "kpack"}.get(bytes(self.data[:4]), "bundle")

    def spans_of(self, section_name: str) -> list[range]:
        """Where a host file stores the sections of this name."""
        if self.host:
            named = (each for each in self.host.sections if each.name == section_name)
            spans = [range(each.offset, each.offset + len(self.host.contents(each))) for each in named]
        else:
            spans = [each.span for each in self.windows.named(section_name)] if self.windows else []
        return [span for span in spans if span]

    def allowance_at(self, offset: int) -> Allowance:
        """A bundle is paid for once, however often it is read."""
        if offset in self._allowance_at:
            return self._allowance_at[offset].copy()
        self._allowance_at[offset] = self._allowance.copy()
        return self._allowance

    def _is_marked(self) -> bool:
        return any(re.search(re.escape(mark), self.data) for mark in _MARKS)
