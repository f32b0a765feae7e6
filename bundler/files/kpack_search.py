"""Finds a linked file's device code in kpack archives, where the runtime would look: on disk, or in its package."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file, starts_with
from hipcc_py.bundler.base.errors import Error, FormatError, reading
from hipcc_py.bundler.gpu.matching import SPIRV, serves
from hipcc_py.bundler.gpu.processors import processors_for
from hipcc_py.bundler.gpu.targets import GPU_TRIPLE, TargetId, read_target_id
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC, Wrapper, bundle_index
from hipcc_py.bundler.offload import kpack
from hipcc_py.bundler.offload.bundle import Entry

from .file_view import FileView
from .place import Place, loose, unread


class _Candidate(NamedTuple):
    """An archive that a search path leads to."""

    path: str
    target: TargetId | None  # that stands in its name for the placeholder
    read: Callable[[], memoryview]


class _Search(NamedTuple):
    opened: list[tuple[TargetId | None, kpack.Archive]]
    passed_over: list[TargetId]  # those of the archives that are for other GPUs


def kpack_places(file: FileView) -> Iterator[Place]:
    """One for each bundle that the wrappers name, or each that an archive holds."""
    if starts_with(file.data, kpack.MAGIC):
        archive = kpack.Archive(file.data)
        for key, targets in archive.contents.items():
            yield Place("kpack", 0, loose([_entry(archive, key, target) for target in targets]), True)
    groups: dict[tuple[int, int], list[Wrapper]] = {}
    for wrapper in file.wrappers:
        if wrapper.magic == KPACK_MAGIC and wrapper.bundle_offset is not None:
            groups.setdefault((wrapper.bundle_offset, bundle_index(file.data, wrapper)), []).append(wrapper)
    search = cache(partial(_search, file))
    for (offset, index), wrappers in sorted(groups.items()):
        try:
            reference = kpack.read_reference(file.data[offset:])
            place = _place(offset, f"{reference.name}#{index}", search(reference), file.gpus)
        except FormatError as error:
            place = unread("kpack", "the kpack reference", offset, error)
        yield place._replace(is_final=True, wrappers=tuple(wrappers))


def _place(offset: int, key: str, search: _Search, gpus: Sequence[TargetId]) -> Place:
    found: dict[TargetId, Entry] = {}
    unopened = list(search.passed_over)
    for named, archive in search.opened:
        for text in archive.contents.get(key, ()):
            target = read_target_id(text)
            if target is None or target == SPIRV or target in found or not _is_opened_for(named, target):
                continue
            if _is_wanted(target, gpus):
                found[target] = _entry(archive, key, text)
            else:
                unopened.append(target)
    narrowest_first = sorted(found.values(), key=lambda entry: -entry.id.count(":"))
    return Place("kpack", offset, loose(narrowest_first), unopened=tuple(dict.fromkeys(unopened)))


def _search(file: FileView, reference: kpack.KpackReference) -> _Search:
    search = _Search([], [])
    for search_path in reference.search_paths:
        for path, target, read in _candidates(file, search_path.replace("\0", "")):
            if target and not _is_wanted(target, file.gpus):
                search.passed_over.append(target)
                continue
            try:
                data = read()
            except Error as error:
                raise FormatError(str(error)) from None
            with reading(os.path.normpath(path)):
                search.opened.append((target, kpack.Archive(data)))
    return search


def _candidates(file: FileView, search_path: str) -> Iterator[_Candidate]:
    if file.packaged_archives:
        pattern = posixpath.normpath(posixpath.join("/", posixpath.dirname(file.parts[-1]), search_path))
        before, placeholder, after = pattern.partition(kpack.PLACEHOLDER)
        archives = {posixpath.normpath(f"/{name}"): data for name, data in file.packaged_archives().items()}
        paths = [path for path in archives if path.startswith(before) and path.endswith(after)]
        read: Callable[[str], memoryview] = archives.__getitem__
    elif os.path.isfile(file.name):
        import glob

        pattern = os.path.join(os.path.dirname(os.path.realpath(file.name)), search_path)
        before, placeholder, after = pattern.partition(kpack.PLACEHOLDER)
        paths = glob.glob(glob.escape(before) + ("gfx*" if placeholder else "") + glob.escape(after))
        read = map_file
    else:
        return
    for path in sorted(paths):
        target = read_target_id(path.removeprefix(before).removesuffix(after)) if placeholder else None
        if target or path == pattern:
            yield _Candidate(path, target, partial(read, path))


def _is_wanted(target: TargetId, gpus: Sequence[TargetId]) -> bool:
    return not gpus or any(serves([target], gpu) for gpu in gpus)


def _is_opened_for(named: TargetId | None, target: TargetId) -> bool:
    """Whether a GPU that could use code for `target` would try the archive with `named` in its name."""
    return named is None or named.processor in (target.processor, *processors_for(target.processor))


def _entry(archive: kpack.Archive, key: str, target: str) -> Entry:
    return Entry(f"hipv4-{GPU_TRIPLE}--{target}", archive.code_object(key, target))
