"""Updates the lists that a package keeps of its files: a wheel's RECORD, and conda's and Debian's own."""

import csv
import io
import json
import os
import re
from base64 import urlsafe_b64encode
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from hipcc_py.bundler.base.binary import decode, encode, hash_of, map_file
from hipcc_py.bundler.base.errors import Error, printable


class Changes(NamedTuple):
    """Files go by their names within the package, and a manifest's by their paths from `top`."""

    dropped: Collection[str]
    rewritten: Mapping[str, str]  # and where each new version is
    top: str = ""

    def drops(self, listed: str) -> bool:
        return self._name(listed) in self.dropped

    def new_version(self, listed: str) -> str | None:
        return self.rewritten.get(self._name(listed))

    def _name(self, listed: str) -> str:
        return os.path.normpath(os.path.join(self.top, listed))


def is_manifest(name: str) -> bool:
    return any(re.fullmatch(pattern, name, re.DOTALL) for pattern in _UPDATERS)


def updated(name: str, data: memoryview, changes: Changes) -> bytes | None:
    """The manifest's new contents, or None if it lists nothing that changed."""
    for pattern, update in _UPDATERS.items():
        if match := re.fullmatch(pattern, name, re.DOTALL):
            try:
                new = update(decode(data), changes._replace(top=match[1]))
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
                cause = f"this list of the package's files is damaged ({printable(str(error))})"
                raise Error(f"{printable(name)}: {cause}; build the package again") from None
            return None if new is None else encode(new)
    return None


def read_record(text: str) -> list[list[str]]:
    """The rows of a wheel's RECORD: a path, a digest and a size. Damage is a `ValueError`."""
    if "\0" in text:
        raise ValueError("it holds NUL bytes")
    try:
        return [row for row in csv.reader(text.splitlines()) if row]
    except csv.Error as error:
        raise ValueError(str(error)) from None


def _record(text: str, changes: Changes) -> str | None:
    old, new = read_record(text), []
    for row in old:
        if path := changes.new_version(row[0]):
            digest = urlsafe_b64encode(hash_of([map_file(path)], "sha256")).decode().rstrip("=")
            new.append([row[0], f"sha256={digest}", str(os.path.getsize(path))])
        elif not changes.drops(row[0]):
            new.append(row)
    csv.writer(output := io.StringIO(), lineterminator="\n").writerows(new)
    return None if new == old else output.getvalue()


def _md5sums(text: str, changes: Changes) -> str | None:
    lines = []
    for line in text.splitlines(keepends=True):
        listed = line.rstrip("\n")[len("0" * 32 + "  ") :]
        if path := changes.new_version(listed):
            lines.append(hash_of([map_file(path)], "md5").hex() + line[32:])
        elif not changes.drops(listed):
            lines.append(line)
    return _if_changed(text, lines)


def _names(text: str, changes: Changes) -> str | None:
    """A file on each line. In `has_prefix`, a placeholder and a mode may come before it."""
    lines = text.splitlines(keepends=True)
    listed = (re.sub(r'^\S+ (?:text|binary) |"', "", line.strip()) for line in lines)
    return _if_changed(text, [line for line, name in zip(lines, listed, strict=True) if not changes.drops(name)])


def _paths(text: str, changes: Changes) -> str | None:
    """`info/paths.json` of a conda package, or its record in an environment, which has the same under `paths_data`."""
    document = json.loads(text)
    holder = document.get("paths_data", document)
    if "paths" in holder:
        holder["paths"] = [_path_row(row, changes) for row in holder["paths"] if not changes.drops(row["_path"])]
    if "files" in document:
        document["files"] = [each for each in document["files"] if not changes.drops(each)]
    return None if document == json.loads(text) else json.dumps(document, indent=2) + "\n"


def _path_row(row: dict[str, Any], changes: Changes) -> dict[str, Any]:
    if (path := changes.new_version(row["_path"])) is None:
        return row
    digest = hash_of([map_file(path)], "sha256").hex()
    new = {"sha256": digest, "sha256_in_prefix": digest, "size_in_bytes": os.path.getsize(path)}
    return {key: new.get(key, value) for key, value in row.items()}


def _if_changed(old: str, lines: list[str]) -> str | None:
    return None if (new := "".join(lines)) == old else new


# The group is the folder from which the manifest's paths start.
_UPDATERS: dict[str, Callable[[str, Changes], str | None]] = {
    r"(.*/|)[^/]*\.dist-info/RECORD": _record,
    r"(|.*?/)(?:DEBIAN/)?md5sums": _md5sums,
    r"(.*/|)info/(?:files|has_prefix)": _names,
    r"(.*/|)(?:info/paths|conda-meta/[^/]+)\.json": _paths,
}
