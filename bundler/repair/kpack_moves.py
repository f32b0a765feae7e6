"""Moves a linked file's device code into kpack archives, and back. One section serves for both, under two names."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Mapping
from typing import BinaryIO, NamedTuple

from hipcc_py.bundler.base.binary import Chunks, align_up, hash_of, map_file, pieces_of
from hipcc_py.bundler.base.errors import FormatError
from hipcc_py.bundler.base.output import new_folder, pour_chunks, staged_files, write_chunks
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.image import WORD
from hipcc_py.bundler.elf.resizing import lay_out
from hipcc_py.bundler.elf.stripping import rename_sections
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.files.place import payload_kind
from hipcc_py.bundler.host.relocatable import FAT_BINARY_SECTION
from hipcc_py.bundler.host.wrappers import HIP_MAGIC, KPACK_MAGIC, POINTER_OFFSET, Wrapper, bundle_index
from hipcc_py.bundler.offload import kpack
from hipcc_py.bundler.offload.bundle import FAT_BINARY_ALIGNMENT

from .planning import PACKED
from .rewriting import Edits, stored, symbols_in


class _Aim(NamedTuple):
    """What a wrapper is to say."""

    magic: bytes
    offset: int  # in the section
    number: int = 0


def move_out(binary: Binary, output: BinaryIO, home: str, folder: str) -> None:
    """Write the archives to `folder`, and to `output` the rest of the file, which is to be installed as `home`."""
    digest = hash_of([binary.data], "sha256").hex()
    # With the digest in their names, archives are never taken for those of another file or an earlier build.
    name = re.sub(r"[^\w.+-]", "_", os.path.basename(home), flags=re.ASCII)[:100] + f"-{digest[:12]}"
    route = os.path.relpath(os.path.realpath(folder), os.path.realpath(os.path.dirname(home)))
    reference = kpack.KpackReference(name, (os.path.join(route, f"{name}_{kpack.PLACEHOLDER}.kpack"),))
    archives: dict[str, kpack.ArchiveWriter] = {}
    aims: dict[Wrapper, _Aim] = {}
    for number, place in enumerate(each for each in binary.places() if each.wrappers):
        aims |= dict.fromkeys(place.wrappers, _Aim(KPACK_MAGIC, 0, number))
        for entry in place.device_entries():
            if payload_kind(entry.payload) != "code-object" or not entry.target:
                raise FormatError("kpack archives hold only code objects; drop its SPIR-V with --keep")
            target = str(entry.target)
            archives.setdefault(target, kpack.ArchiveWriter(name, target)).add(f"{name}#{number}", entry.payload)
    _refill(binary, output, FAT_BINARY_SECTION, memoryview(kpack.write_reference(reference)), aims)
    with new_folder(folder), staged_files(folder) as staging:
        for target, archive in archives.items():
            write_chunks(os.path.join(staging, f"{name}_{target}.kpack"), archive.chunks())


def embed(binary: Binary, edits: Edits, output: BinaryIO) -> None:
    aims: dict[Wrapper, _Aim] = {}
    with tempfile.NamedTemporaryFile(dir=os.path.dirname(output.name)) as row:
        for number, place in enumerate(binary.places()):
            if place.wrappers and place.form != "kpack":
                raise FormatError("only some of its device code is in kpack archives; link it again")
            if place.wrappers:
                start = row.seek(align_up(row.tell(), FAT_BINARY_ALIGNMENT))
                aims |= dict.fromkeys(place.wrappers, _Aim(HIP_MAGIC, start))
                row.writelines(pieces_of(stored(binary, place, edits[number])))
        row.flush()
        _refill(binary, output, kpack.SECTION, map_file(row.name), aims)


def _refill(binary: Binary, output: BinaryIO, name: str, contents: memoryview, aims: Mapping[Wrapper, _Aim]) -> None:
    """Write the file with new contents in the named section, which takes the other name."""
    file = binary.image.elf if binary.image else None
    if file is None or (section := file.section(name)) is None or not aims:
        raise FormatError(f"it is no linked ELF program or library with a section named {name}; give one that is")
    if binary.image and binary.image.has_packed_addends:
        raise FormatError(PACKED)
    pour_chunks(output, _repointed(file, section, contents, aims))
    output.flush()
    # AMD's tool leaves the old section's header behind.
    back = {kpack.SECTION: FAT_BINARY_SECTION, FAT_BINARY_SECTION: ".hip_unused"}
    names = back if name == kpack.SECTION else {name: kpack.SECTION}
    rename_sections(output, elf.Elf(map_file(output.name)), names)
    _read_back(Binary(map_file(output.name), binary.name), contents, aims)


def _repointed(file: elf.Elf, section: elf.Section, contents: memoryview, aims: Mapping[Wrapper, _Aim]) -> Chunks:
    layout = lay_out(file, section, len(contents))
    patches: dict[int, bytes] = {}
    starts: dict[str, int] = defaultdict(int)  # of the symbols that wrappers go through
    for wrapper, aim in aims.items():
        pointer = wrapper.pointer
        patches |= {pointer.offset - POINTER_OFFSET: aim.magic, pointer.offset + WORD.size: WORD.pack(aim.number)}
        if pointer.symbol:
            starts[pointer.symbol] = aim.offset
        else:
            places = (at for at in (pointer.offset, pointer.addend_offset) if at is not None)
            patches |= dict.fromkeys(places, WORD.pack(layout.address + aim.offset))
    for symbol, at, fields in symbols_in(file, section):
        patches[at] = elf.SYMBOL.pack(*fields[:4], layout.address + starts[symbol.name], 0)
    return layout.write([contents], patches)


def _read_back(result: Binary, contents: memoryview, aims: Mapping[Wrapper, _Aim]) -> None:
    found = {each.address: each for each in result.wrappers}
    for wrapper, aim in aims.items():
        new, head = found.get(wrapper.address), contents[aim.offset :][:FAT_BINARY_ALIGNMENT]
        is_aimed = new and new.bundle_offset and result.data[new.bundle_offset :][: len(head)] == head
        if not (new and is_aimed and (new.magic, bundle_index(result.data, new)) == (aim.magic, aim.number)):
            raise FormatError("the rewritten file does not read back as it should; please report this")
