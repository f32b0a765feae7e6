"""Reads response files (`@file`) as clang and the GNU tools do."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.output import write_chunks

MAX_DEPTH = 64
MAX_FILES = 10_000  # expansions in all, which bounds files that each name the next one twice
MAX_BYTES = 64 << 20
MAX_WORDS = 1_000_000

# Runs are matched whole, as a regular expression takes memory for each turn of a group.
_QUOTED = r"""'([^\\']*(?:\\.[^\\']*)*)'|"([^\\"]*(?:\\.[^\\"]*)*)\""""
_WORD = rf"""(?sa)(?:[^\s\\'"]+|\\.|{_QUOTED}|\\\Z)+|(?P<unclosed>['"])"""
_PIECE = rf"(?s)\\(.)|{_QUOTED}"
_ESCAPE = r"(?s)\\(.)"


def expand(arguments: Iterable[str], read: list[str] | None = None) -> list[str]:
    """Replace each `@file` by its words, and add it to `read`. As in clang, one that names no file stays as it is."""
    files = size = count = 0

    def walk(words: Iterable[str], open_files: tuple[str, ...]) -> Iterator[str]:
        nonlocal files, size, count
        for word in words:
            if not word.startswith("@") or not os.path.exists(path := word[1:]):
                yield word
                continue
            identity = os.path.realpath(path)
            if identity in open_files:
                raise _refusal(path, "includes itself; remove that line")
            contents = _read(path)
            if read is not None:
                read.append(path)
            files, size = files + 1, size + len(contents)
            inner = list(islice(_split(_decode(contents, path), path), MAX_WORDS + 1)) if size <= MAX_BYTES else []
            count += len(inner)
            if len(open_files) == MAX_DEPTH or files > MAX_FILES or size > MAX_BYTES or count > MAX_WORDS:
                limits = f"{MAX_DEPTH} levels, {MAX_FILES} files, {MAX_WORDS} words and {MAX_BYTES >> 20} MiB in all"
                raise _refusal(path, f"passes the limits of {limits}; merge or shorten the files")
            yield from walk(inner, (*open_files, identity))

    return list(walk(arguments, ()))


def quote(arguments: Iterable[str]) -> bytes:
    """The contents of a response file that holds exactly these arguments."""
    return os.fsencode("".join('"' + re.sub(r'([\\"])', r"\\\1", argument) + '"\n' for argument in arguments))


def shortened(argv: Sequence[str], path: str) -> list[str]:
    """The command with its arguments in a new response file."""
    kept = 3 if argv[1] == "-flavor" else 1  # lld looks for its flavor before it reads any file
    write_chunks(path, [quote(argv[kept:])])
    return [*argv[:kept], f"@{path}"]


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise _refusal(path, f"cannot be read: {error.strerror}") from None


def _decode(contents: bytes, path: str) -> str:
    if contents.startswith((b"\xff\xfe", b"\xfe\xff")):
        text = contents.decode("utf-16", "replace")
    else:
        text = os.fsdecode(contents.removeprefix(b"\xef\xbb\xbf"))
    if "\0" in text:
        raise _refusal(path, "holds NUL bytes; save it as UTF-8 text")
    return re.sub(r"\\(?<=\s\\)\r?\n", "\n", text)  # a line continued as in a shell or a Makefile


def _split(text: str, path: str) -> Iterator[str]:
    for match in re.finditer(_WORD, text):
        if match["unclosed"]:
            line = text.count("\n", 0, match.start()) + 1
            raise _refusal(path, f"opens a quote on line {line} that it never closes; close or escape it")
        yield re.sub(_PIECE, lambda piece: piece[1] or re.sub(_ESCAPE, r"\1", piece[2] or piece[3] or ""), match[0])


def _refusal(path: str, cause: str) -> Error:
    return Error(f"the response file {printable(path)} {cause}")
