"""Defines a place: one bundle in a file, or what stands for one, in whatever form it is carried."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from hipcc_py.bundler.base.binary import release_pages, starts_with
from hipcc_py.bundler.base.errors import FormatError, NewerFormat
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.host.wrappers import Wrapper
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.offload import spirv
from hipcc_py.bundler.offload.bundle import DEVICE_KINDS, Bundle, Entry

Form = Literal["binary", "sections", "offload-binary", "text", "bare", "kpack", "embedded"]
PayloadKind = Literal["code-object", "bitcode", "spirv", "empty", "other"]

_LARGE_ENTRY = 8 << 20  # the pages of smaller ones are given back with their bundle


class Place(NamedTuple):
    """One bundle in a file, or what stands for one."""

    form: Form
    offset: int  # in the file
    bundle: Bundle  # with no entries if it is damaged, or if its kpack archives are not there
    is_final: bool = False  # whether the runtime is handed it as it is, with no link to come
    wrappers: tuple[Wrapper, ...] = ()  # those that point here
    damage: str = ""  # why it cannot be read
    is_newer: bool = False  # that is only because its format is newer than we know
    unopened: tuple[TargetId, ...] = ()  # in kpack archives that none of the GPUs asked about would read

    def device_entries(self) -> Iterator[Entry]:
        for entry in self.bundle.entries:
            if entry.kind != "host":
                yield entry
                if len(entry.payload) > _LARGE_ENTRY:
                    release_pages(entry.payload)

    def hip_entries(self) -> Iterator[Entry]:
        """Those that a runtime for AMD's GPUs, or a link for one, will look at."""
        return (entry for entry in self.device_entries() if self.is_final or entry.kind in DEVICE_KINDS or entry.target)

    @property
    def targets(self) -> list[TargetId]:
        return [target for entry in self.hip_entries() if (target := entry.target)]

    @property
    def all_targets(self) -> list[TargetId]:
        return [*self.targets, *self.unopened]


def loose(entries: list[Entry]) -> Bundle:
    """Entries that no bundle holds, as if one did."""
    return Bundle(entries, sum(len(entry.payload) for entry in entries), 0)


def unread(form: Form, what: str, offset: int, error: FormatError) -> Place:
    cause = f"{what} at offset {offset}: {error}"
    return Place(form, offset, loose([]), damage=cause, is_newer=isinstance(error, NewerFormat))


def payload_kind(payload: memoryview) -> PayloadKind:
    if elf.is_elf(payload) and payload[18:20] == elf.EM_AMDGPU.to_bytes(2, "little"):
        return "code-object"
    if bitcode.is_bitcode(payload):
        return "bitcode"
    if starts_with(payload, spirv.MAGIC):
        return "spirv"
    return "other" if payload else "empty"
