"""Finds the objects of a link, loose or in archives."""

import os
from collections.abc import Iterable
from functools import cache, lru_cache

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.elf import archive
from hipcc_py.bundler.elf.archive import Member

from .objects import InputFile


class Inputs:
    """Hands out one `InputFile` per object, however it is named: by path, in a thin archive, or by a stand-in."""

    def __init__(self) -> None:
        self._mapped = lru_cache(maxsize=32)(map_file)
        self._real_path = cache(os.path.realpath)
        self._files: dict[tuple[str, int], InputFile] = {}
        self._archives: dict[str, list[tuple[str, InputFile]] | None] = {}
        self.names: dict[str, str] = {}
        """What to call scratch files in messages."""

    def object(self, path: str) -> InputFile:
        return self._intern(self.names.get(path, path), Member(path, path, 0, os.path.getsize(path)), None)

    def members(self, path: str) -> list[tuple[str, InputFile]] | None:
        """An archive's members with their names, or None for any other file."""
        identity = self._real_path(path)
        if identity not in self._archives:
            self._archives[identity] = None
            if archive.is_archive(data := self._mapped(path)):
                shown = path.removeprefix("./")
                with reading(shown, "build it again"):
                    self._archives[identity] = [
                        (member.name, self._intern(f"{shown}({member.name})", member, path))
                        for member in archive.read_archive(data, path)
                    ]
        return self._archives[identity]

    def files_in(self, path: str) -> list[InputFile]:
        """An archive's members, or else the file itself."""
        members = self.members(path)
        return [self.object(path)] if members is None else [file for _, file in members]

    def all_files_in(self, paths: Iterable[str]) -> list[InputFile]:
        return list(dict.fromkeys(file for path in paths for file in self.files_in(path)))

    def read_loose_objects(self, paths: Iterable[str]) -> None:
        for path in paths:
            if self.members(path) is None:
                _ = self.object(path).units

    def add_stand_in(self, path: str, original: InputFile) -> None:
        self._files[os.path.realpath(path), 0] = original
        self.names[path] = original.name

    def add_stand_in_archive(self, path: str, original: str, members: list[tuple[str, InputFile]]) -> None:
        self._archives[os.path.realpath(path)] = members
        self.names[path] = printable(original)

    def _intern(self, name: str, place: Member, archive_path: str | None) -> InputFile:
        key = (self._real_path(place.path), place.offset)
        if key not in self._files:
            self._files[key] = InputFile(name, place, archive_path, self._mapped)
        return self._files[key]
