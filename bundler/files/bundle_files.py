"""Reads and writes a bundle as a file of its own, in each form that clang-offload-bundler knows."""

import os
from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.binary import Chunks, cut, map_file, starts_with
from hipcc_py.bundler.base.errors import FormatError, reading
from hipcc_py.bundler.base.limits import Allowance
from hipcc_py.bundler.elf import archive, elf
from hipcc_py.bundler.host.relocatable import Relocatable
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.offload import bundle, compression, section_bundle, text_bundle
from hipcc_py.bundler.offload.bundle import Entry
from hipcc_py.bundler.offload.entry_ids import EntryId, conflict, read_entry_id

COMMENTS = {"i": "//", "ii": "//", "cui": "//", "hipi": "//", "d": "#", "s": "#", "ll": ";"}  # of the text types
TYPES = (*COMMENTS, "bc", "o", "a", "gch", "ast")
_SHORTEST_CUT = 4  # fewer bytes of the magic number may be anything


def pack(
    kind: str, entries: Sequence[Entry], alignment: int, form: compression.Format | None, level: int | None
) -> Chunks:
    """An object for a host holds its entries as sections, and is never compressed, as no linker could read it."""
    host = next((entry for entry in entries if entry.kind == "host"), None)
    if kind == "o" and host and elf.is_elf(host.payload):
        return section_bundle.with_entries(elf.Elf(section_bundle.without_entries(elf.Elf(host.payload))), entries)
    comment = COMMENTS.get(kind)
    plain = text_bundle.write_text_bundle(entries, comment) if comment else bundle.write_bundle(entries, alignment)
    return compression.compress(plain, form, level) if form else plain


def unpack(data: memoryview, allowance: Allowance | None = None) -> list[Entry]:
    """The entries of a file in any form; none if it is no bundle."""
    if compression.is_compressed(data):
        data = compression.decompress(data, allowance).contents
    if starts_with(data, bundle.MAGIC):
        return bundle.read_bundle(data).entries
    if text_bundle.is_text_bundle(data):
        return text_bundle.read_text_bundle(data)
    if _SHORTEST_CUT <= len(data) < len(bundle.MAGIC) and bundle.MAGIC.startswith(data):
        raise FormatError("the bundle is cut off inside its magic number")
    if text_bundle.is_text_bundle(memoryview(bytes(data[:256]).replace(b"\0", b"").lstrip(b"\xff\xfe"))):
        raise FormatError("the text bundle is saved as UTF-16 or UTF-32; save it as UTF-8")
    if not elf.is_elf(data):
        return []
    file = elf.Elf(data)
    return [
        entry._replace(payload=section_bundle.without_entries(file)) if entry.kind == "host" else entry
        for entry in section_bundle.read_entries(file)
    ]


def pick(entries: Sequence[Entry], wanted: EntryId, openmp_is_hip: bool) -> Entry | None:
    """The most specific entry that serves."""
    fitting = [
        (len(parsed.features), parsed.kind == wanted.kind, -number)
        for number, entry in enumerate(entries)
        if (parsed := read_entry_id(entry.id)) and parsed.serves(wanted, openmp_is_hip)
    ]
    return entries[-max(fitting)[2]] if fitting else None


def device_archives(
    data: memoryview, path: str, wanted: Sequence[EntryId], openmp_is_hip: bool, refuse_conflicts: bool
) -> list[list[archive.NewMember]]:
    """For each target, the members of an archive that holds just the code for it."""
    results: list[list[archive.NewMember]] = [[] for _ in wanted]
    for name, entries in _bundled_members(data, path):
        devices = [entry for entry in entries if entry.kind != "host"]
        if refuse_conflicts and (processor := conflict(filter(None, (read_entry_id(each.id) for each in devices)))):
            raise FormatError(f"member {name!r} has conflicting targets for {processor}")
        for members, target in zip(results, wanted, strict=True):
            if entry := pick(devices, target, openmp_is_hip):
                members.append(_device_member(name, entry, target))
    return results


def _bundled_members(data: memoryview, path: str) -> Iterator[tuple[str, list[Entry]]]:
    if not archive.is_archive(data):
        raise FormatError("it is not an archive")
    allowance = Allowance()
    for member in archive.read_archive(data, path):
        holder = memoryview(bytes(map_file(member.path))) if archive.is_thin(data) else data  # keeps no file open
        with reading(member.name):
            yield member.name, unpack(cut(holder, member.offset, member.size, "the member"), allowance)


def _device_member(name: str, entry: Entry, target: EntryId) -> archive.NewMember:
    stem, extension = os.path.splitext(os.path.basename(name))
    extension = {"gfx": ".bc", "sm_": ".cubin"}.get(target.processor[:3], extension)
    is_indexed = bitcode.is_bitcode(entry.payload) or elf.is_elf(entry.payload)
    files = bitcode.split_files(entry.payload) if bitcode.is_bitcode(entry.payload) else [entry.payload]
    symbols = {symbol for file in files if is_indexed for symbol in Relocatable(file).host_symbols.defined}
    name = f"{stem}-{entry.id.replace(':', '_')}{stem}{extension}"  # the stem twice, as LLVM has it
    return archive.NewMember(name, entry.payload, sorted(symbols))
