"""Defines the edits that a repair is made of. Each is a value that can say what it does; `edited` carries them out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.code_object.code_object_writer import with_agreeing_note, with_header, with_symbol_table
from hipcc_py.bundler.elf.elf import Elf
from hipcc_py.bundler.elf.stripping import without_debug
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.offload.bundle import Bundle, Entry, entry_id
from hipcc_py.bundler.offload.compression import Format


@dataclass(frozen=True)
class Edit:
    """One change to one bundle. `str` describes it, and `action` is a stable word for programs."""

    action: ClassVar[str]


@dataclass(frozen=True)
class Replace(Edit):
    """The other edits of the bundle are to these entries."""

    action = "replace"
    entries: Sequence[Entry] = field(repr=False, compare=False)

    def __str__(self) -> str:
        return f"replace the device code with code for {', '.join(label(e) for e in self.entries if e.kind != 'host')}"


@dataclass(frozen=True)
class SetCompression(Edit):
    action = "store"
    compressed: Format | None

    def __str__(self) -> str:
        return "compress (format {}, {})".format(*self.compressed) if self.compressed else "decompress"


@dataclass(frozen=True)
class EntryEdit(Edit):
    number: int  # of the entry, in the bundle as it was
    label: str

    def apply(self, entry: Entry) -> list[Entry]:
        raise NotImplementedError


@dataclass(frozen=True)
class Drop(EntryEdit):
    action = "drop"
    reason: str = ""

    def __str__(self) -> str:
        return f"drop {self.label}" + (f", {self.reason}" if self.reason else "")

    def apply(self, entry: Entry) -> list[Entry]:
        return []


@dataclass(frozen=True)
class Rename(EntryEdit):
    action = "rename"
    id: str

    def __str__(self) -> str:
        return f"{self.label}: relabel the entry as {self.id}"

    def apply(self, entry: Entry) -> list[Entry]:
        return [entry._replace(id=self.id)]


@dataclass(frozen=True)
class SetHeader(EntryEdit):
    action = "set-header"
    target: TargetId
    version: int

    def __str__(self) -> str:
        return f"{self.label}: make the header say {self.target}, code object version {self.version}"

    def apply(self, entry: Entry) -> list[Entry]:
        return [entry._replace(payload=with_header(CodeObject(entry.payload), self.target, self.version).elf.data)]


@dataclass(frozen=True)
class WriteNote(EntryEdit):
    action = "write-note"
    notes: int  # how many there were

    def __str__(self) -> str:
        what = {0: "add the missing metadata note", 1: "make the metadata note agree with the header"}
        return f"{self.label}: {what.get(self.notes, f'merge {self.notes} metadata notes')}"

    def apply(self, entry: Entry) -> list[Entry]:
        return [entry._replace(payload=with_agreeing_note(CodeObject(entry.payload)).elf.data)]


@dataclass(frozen=True)
class RestoreSymbols(EntryEdit):
    action = "restore-symbols"

    def __str__(self) -> str:
        return f"{self.label}: restore the stripped symbol table"

    def apply(self, entry: Entry) -> list[Entry]:
        return [entry._replace(payload=with_symbol_table(CodeObject(entry.payload)).elf.data)]


@dataclass(frozen=True)
class StripDebug(EntryEdit):
    action = "strip-debug"

    def __str__(self) -> str:
        return f"{self.label}: strip the debug information"

    def apply(self, entry: Entry) -> list[Entry]:
        return [entry._replace(payload=without_debug(Elf(entry.payload)))]


@dataclass(frozen=True)
class Specialise(EntryEdit):
    """Code for a generic target runs unchanged on each of its processors, so a copy may bear that one's name."""

    action = "specialise"
    targets: tuple[TargetId, ...]
    version: int

    def __str__(self) -> str:
        return f"{self.label}: replace it with a copy for each of {', '.join(map(str, self.targets))}"

    def apply(self, entry: Entry) -> list[Entry]:
        copies = {each: with_header(CodeObject(entry.payload), each, self.version) for each in self.targets}
        return [Entry(entry_id(each, self.version), with_agreeing_note(code).elf.data) for each, code in copies.items()]


def edited(bundle: Bundle, edits: Sequence[Edit]) -> tuple[list[Entry], Format | None]:
    """The entries after these edits, and how they are to be stored."""
    slots, compressed = [[entry] for entry in bundle.entries], bundle.compressed
    for edit in edits:
        if isinstance(edit, Replace):
            slots = [[entry] for entry in edit.entries]
        elif isinstance(edit, SetCompression):
            compressed = edit.compressed
        elif isinstance(edit, EntryEdit):
            slots[edit.number] = [new for entry in slots[edit.number] for new in edit.apply(entry)]
    return [entry for slot in slots for entry in slot], compressed


def label(entry: Entry) -> str:
    return str(entry.target or printable(entry.id[:200]))
