"""Reads the little that we need to understand of a host linker's command line."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.elf import elf
from hipcc_py.bundler.elf.archive import is_archive
from hipcc_py.bundler.llvm.bitcode import is_bitcode

# Options whose value is the next argument, where that value might be taken for an input.
_TAKES_VALUE = frozenset(
    "-o --output -Map --Map -dependency-file --dependency-file -L --library-path -l --library -T --script -dT "
    "-soname --soname -h -rpath --rpath -rpath-link --rpath-link -R --just-symbols -dynamic-linker --dynamic-linker "
    "-plugin --plugin -plugin-opt --plugin-opt -m -e --entry -u --undefined -y --trace-symbol -z --version-script "
    "-version-script --dynamic-list --exclude-libs --wrap --defsym --retain-symbols-file --sysroot".split()
)
_STATIC = ("-Bstatic", "-static", "--static", "-dn", "-non_shared")
_DYNAMIC = ("-Bdynamic", "-dy", "-call_shared")
_LAST_START_FILE = re.compile(r"(clang_rt\.)?crtbegin[^/]*\.o")


class LinkerArgument(NamedTuple):
    """An input (no option), a flag (no value), or an option with its value."""

    option: str
    value: str
    words: tuple[str, ...]  # as it was spelt


def input_argument(path: str) -> LinkerArgument:
    return LinkerArgument("", path, (path,))


def parse(words: Sequence[str]) -> list[LinkerArgument]:
    arguments = []
    rest = iter(words)
    for word in rest:
        if word in _TAKES_VALUE and (value := next(rest, None)) is not None:
            arguments.append(LinkerArgument(word.lstrip("-"), value, (word, value)))
        elif word.startswith(("-l", "-L")) and word[2:] and not word.startswith("-lto-"):
            arguments.append(LinkerArgument(word[1], word[2:], (word,)))
        elif word.startswith("-"):
            option, _, value = word.lstrip("-").partition("=")
            arguments.append(LinkerArgument(option or word, value, (word,)))
        else:
            arguments.append(input_argument(word))
    return arguments


def last_value(arguments: Sequence[LinkerArgument], *options: str) -> str | None:
    return next((argument.value for argument in reversed(arguments) if argument.option in options), None)


def front_of_inputs(arguments: Sequence[LinkerArgument]) -> int:
    """Where to add an object: before the user's inputs, so that any library can serve it, but after crtbegin."""
    for place, argument in enumerate(arguments):
        if not argument.option and _LAST_START_FILE.fullmatch(os.path.basename(argument.value)):
            return place + 1
    return next((place for place, argument in enumerate(arguments) if argument.option in ("", "l")), len(arguments))


def place_of(archive: str, arguments: Sequence[LinkerArgument], originals: Mapping[str, str]) -> int:
    """Where the line first names an archive, or else the linker script that does. `originals` are the stand-ins'."""
    named = list(named_files(arguments))
    wanted = os.path.realpath(archive)
    places = [place for place, path in named if os.path.realpath(originals.get(path, path)) == wanted]
    stem = os.fsencode(os.path.basename(archive).removeprefix("lib").removesuffix(".a"))
    place = min(places or (place for place, path in named if stem in _script_text(path)), default=len(arguments))
    # Objects between --start-lib and --end-lib are one archive, which can hold no other.
    borders = [
        (at, each.option) for at, each in enumerate(arguments[:place]) if each.option in ("start-lib", "end-lib")
    ]
    return borders[-1][0] if borders and borders[-1][1] == "start-lib" else place


def _script_text(path: str) -> bytes:
    data = map_file(path)
    return b"" if elf.is_elf(data) or is_archive(data) or is_bitcode(data) else bytes(data)


def named_files(arguments: Sequence[LinkerArgument]) -> Iterator[tuple[int, str]]:
    """The files that the line names by path or by `-l`, with their places.

    This is an estimate, for what must be known before the linker can run. The linker's own trace is the truth.
    """
    folders = [argument.value for argument in arguments if argument.option in ("L", "library-path")]
    static, saved = False, []
    for place, (option, value, words) in enumerate(arguments):
        if words[0] in _STATIC or words[0] in _DYNAMIC:
            static = words[0] in _STATIC
        elif option == "push-state":
            saved.append(static)
        elif option == "pop-state" and saved:
            static = saved.pop()
        elif not option and os.path.isfile(value):
            yield place, value
        elif option in ("l", "library"):
            names = [f"lib{value}.a"] if static else [f"lib{value}.so", f"lib{value}.a"]
            if value.startswith(":"):
                names = [value[1:]]
            paths = (os.path.join(folder, name) for folder in folders for name in names)
            if found := next(filter(os.path.isfile, paths), None):
                yield place, found
