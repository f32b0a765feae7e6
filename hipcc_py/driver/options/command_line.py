"""Splits a command line into arguments that keep their spelling and their order."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hipcc_py.bundler.base.errors import printable
from hipcc_py.console import environment
from hipcc_py.console.errors import UsageError
from hipcc_py.linker.interface import response_files

from . import table
from .table import OPTIONS, Option, Role

_LINKER_INPUT = re.compile(r".*\.(o|obj|a|lo|lib|so(\.\d+)*)")
_LINKER_MAGICS = (b"\x7fELF", b"!<arch>\n", b"!<thin>\n")


class DriverArgument(NamedTuple):
    name: str  # of the option; empty for an input
    value: str
    words: tuple[str, ...]  # what clang gets
    role: Role
    language: str | None = None  # of a source file

    @property
    def is_source(self) -> bool:
        return self.language is not None


class CommandLine:
    """`clang` is the program that was called, if the line is to mean what it does to clang, and not to hipcc."""

    def __init__(self, words: Sequence[str], read_from: Sequence[str] = (), clang: str | None = None) -> None:
        self.response_files, self.clang = list(read_from), clang
        self.words = response_files.expand(words, self.response_files)
        arguments = list(_split(self.words))
        self.named_languages = {argument.value for argument in arguments if argument.role is Role.LANGUAGE}
        self.cxx_is_hip = not clang and environment.text("HIP_COMPILE_CXX_AS_HIP") != "0"
        self.arguments = _with_languages(arguments, self.cxx_is_hip, "++" in os.path.basename(clang or ""))
        self._last = {argument.name: place for place, argument in enumerate(self.arguments)}
        self.sources = [argument for argument in self.arguments if argument.is_source]
        inputs = self.with_role(Role.INPUT, Role.LINKER_INPUT)
        self.has_inputs = bool(inputs)
        self.is_rdc = self.is_on("-fgpu-rdc", "-fno-gpu-rdc")
        self.compiles_hip = any((source.language or "").startswith("hip") for source in self.sources)
        stages = {argument.name for argument in self.with_role(Role.STAGE)}
        self.links_device_only = stages == {"--cuda-device-only"} and self._has_unlinked_code()
        self.links = (not stages or self.links_device_only or self.has("--device-link")) and any(
            "-header" not in (each.language or "") for each in inputs
        )

    def _has_unlinked_code(self) -> bool:
        languages = {each.language for each in self.sources}
        if self.has("-emit-llvm", "-fhip-emit-relocatable") or languages - {"hip", "ir"}:
            return False
        return self.is_rdc or "hip" not in languages

    def extended(self, before: Sequence[str], after: Sequence[str]) -> "CommandLine":
        return self.with_words([*before, *self.words, *after]) if before or after else self

    def with_words(self, words: Sequence[str]) -> "CommandLine":
        return CommandLine(words, self.response_files, self.clang)

    def has(self, *names: str) -> bool:
        return any(name in self._last for name in names)

    def last(self, *names: str) -> DriverArgument | None:
        """Of options that override each other, the one that counts."""
        return self.arguments[max(self._last.get(name, -1) for name in names)] if self.has(*names) else None

    def value(self, name: str) -> str | None:
        argument = self.last(name)
        return argument.value if argument else None

    def values(self, name: str) -> list[str]:
        return [argument.value for argument in self.arguments if argument.name == name]

    def is_on(self, on: str, off: str, default: bool = False) -> bool:
        argument = self.last(on, off)
        return argument.name == on if argument else default

    def with_role(self, *roles: Role) -> list[DriverArgument]:
        return [argument for argument in self.arguments if argument.role in roles]


def _split(words: Sequence[str]) -> Iterator[DriverArgument]:
    rest = iter(words)
    for word in rest:
        if word == "--":
            yield from (DriverArgument("", path, (path,), Role.INPUT) for path in map(_not_an_option, rest))
        elif word == "-" or not word.startswith("-"):
            if word:  # an empty variable in quotes, which clang skips too
                yield DriverArgument("", word, (word,), Role.INPUT)
        else:
            name, option = _look_up(word)
            value = word.removeprefix(name)
            spelling: tuple[str, ...] = (option.means + value if option.means else word,)
            if option.separate and not value:
                if (following := next(rest, None)) is None:
                    raise UsageError(f"{printable(word)} needs a value after it")
                value, spelling = following, (*spelling, following)
            yield DriverArgument(
                option.means or name, value, () if option.role is Role.UNKNOWN else spelling, option.role
            )


def _look_up(word: str) -> tuple[str, Option]:
    if word in OPTIONS:
        return word, OPTIONS[word]
    if word.startswith(table.ADDRESSED_PREFIXES):
        return word, Option(separate=True)
    if word.startswith(table.JOINED_NAMES):
        name = next(filter(word.startswith, table.JOINED_NAMES))
        return name, OPTIONS[name]
    return word, Option(Role.UNKNOWN if word.startswith("--hipcc") else Role.OTHER)


def _not_an_option(path: str) -> str:
    return f"./{path}" if path.startswith("-") and path != "-" else path


def _with_languages(arguments: list[DriverArgument], as_hip: bool, c_is_cxx: bool) -> list[DriverArgument]:
    """Give each source its language, and drop the `-x` options. Unlike in hipcc, an object is never a source."""
    openmp = any(argument.name == "-fopenmp-targets=" for argument in arguments)
    by_suffix = {
        **table.OTHER_SOURCE_SUFFIXES,
        **dict.fromkeys(table.CXX_SUFFIXES, "hip" if as_hip and not openmp else "c++"),
        **dict.fromkeys(table.CUDA_SUFFIXES, "hip" if as_hip else "cuda"),
        ".c": "c++" if c_is_cxx else "c",
    }
    forced, result = None, []
    for argument in arguments:
        if argument.role is Role.LANGUAGE:
            forced = None if argument.value == "none" else argument.value
        elif argument.role is not Role.INPUT or (forced and _is_for_linker(argument.value)):
            result.append(argument)
        else:
            by_name = "c++" if argument.value == "-" else by_suffix.get(os.path.splitext(argument.value)[1])
            result.append(argument._replace(language=forced or by_name))
    return result


def _is_for_linker(path: str) -> bool:
    if _LINKER_INPUT.fullmatch(path) or not os.path.isfile(path):
        return bool(_LINKER_INPUT.fullmatch(path))
    with open(path, "rb") as file:
        return file.read(8).startswith(_LINKER_MAGICS)
