"""Finds a linked file's device code in kpack archives, where the runtime would look."""

import glob
import os
from collections.abc import Iterator
from functools import cache

from hipcc_py.bundler.base.binary import map_file, starts_with
from hipcc_py.bundler.base.errors import Error, FormatError, printable, reading
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC, Wrapper, bundle_index
from hipcc_py.bundler.offload import kpack
from hipcc_py.bundler.offload.bundle import Entry

from .file_view import FileView
from .place import Place, loose, unread


def kpack_places(file: FileView) -> Iterator[Place]:
    """One for each bundle that the wrappers name, or each that an archive holds."""
    if starts_with(file.data, kpack.MAGIC):
        archive = kpack.Archive(file.data)
        yield from (Place("kpack", 0, loose(list(_entries(archive, key))), True) for key in archive.contents)
    groups: dict[tuple[int, int], list[Wrapper]] = {}
    for wrapper in file.wrappers:
        if wrapper.magic == KPACK_MAGIC and wrapper.bundle_offset is not None:
            groups.setdefault((wrapper.bundle_offset, bundle_index(file.data, wrapper)), []).append(wrapper)
    archives = cache(lambda reference: list(_archives(file.name, reference)))
    for (offset, index), wrappers in sorted(groups.items()):
        try:
            reference = kpack.read_reference(file.data[offset:])
            found: dict[str, Entry] = {}
            for named, archive in archives(reference):
                for entry in _entries(archive, f"{reference.name}#{index}"):
                    if not named or _is_opened_for(named, entry):
                        found.setdefault(entry.id, entry)
            place = Place("kpack", offset, loose(sorted(found.values(), key=lambda each: -each.id.count(":"))))
        except FormatError as error:
            place = unread("kpack", "the kpack reference", offset, error)
        yield place._replace(is_final=True, wrappers=tuple(wrappers))


def _archives(path: str, reference: kpack.Reference) -> Iterator[tuple[str, kpack.Archive]]:
    """Each with the target that its name holds, if any. There are none beside a file that is inside a package."""
    folder = os.path.dirname(os.path.realpath(path))
    for search_path in reference.search_paths if os.path.isfile(path) else ():
        before, placeholder, after = (os.path.join(folder, search_path.replace("\0", ""))).partition(kpack.PLACEHOLDER)
        for found in sorted(glob.glob(glob.escape(before) + "gfx*" * bool(placeholder) + glob.escape(after))):
            try:
                data = map_file(found)
            except Error as error:
                raise FormatError(str(error)) from None
            with reading(printable(os.path.normpath(found))):
                yield found.removeprefix(before).removesuffix(after), kpack.Archive(data)


def _is_opened_for(named: str, entry: Entry) -> bool:
    """Whether a GPU that could use the entry would try the archive with this target in its name."""
    one, other = named.partition(":")[0], entry.target.processor if entry.target else ""
    return one == other or any(one in PROCESSORS[each].members for each in [other] if each in PROCESSORS)


def _entries(archive: kpack.Archive, key: str) -> Iterator[Entry]:
    return (Entry(f"hipv4-{GPU_TRIPLE}--{target}", code) for target, code in archive.code_objects(key))
