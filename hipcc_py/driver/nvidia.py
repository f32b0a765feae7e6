"""Runs the nvcc command that hipcc would for `HIP_PLATFORM=nvidia`. None of our own work applies there."""

import os
import shlex
from collections.abc import Sequence

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.gpu.releases import Release
from hipcc_py.console import environment, signals
from hipcc_py.console.errors import ToolchainError
from hipcc_py.console.messages import STDOUT, write
from hipcc_py.toolchain.discovery import find_headers
from hipcc_py.toolchain.installation import CXX_HIPCC_SINCE, read_version

from .options.defaults import FAST_MATH_UNTIL
from .options.settings import VERBOSE_ARGUMENTS, VERBOSE_COMMAND, VERBOSE_PATHS
from .options.table import CUDA_SUFFIXES, CXX_SUFFIXES

_NEWEST = (99, 0)
_LANGUAGE_PER_FILE_SINCE = (6, 0)  # for as long as hipcc is in Perl
_CUDA_INCLUDE_UNTIL = (7, 2)

_QUIET = "-Wno-deprecated-gpu-targets"
_PATH_OPTIONS = ("--rocm-path=", "--hip-path=")
_SWALLOWED = (*_PATH_OPTIONS, "--hipcc", "--amdhsa-code-object-version=", "-use-staticlib")


def run_nvcc(words: list[str]) -> int:
    """Returns only after one of hipcc's own questions. Otherwise the process becomes nvcc."""
    hip, cuda = find_headers(), environment.text("CUDA_PATH") or "/usr/local/cuda"
    version = read_version(hip)
    call = _Call(_without_genco(words), version.release if version else _NEWEST, hip, cuda)
    command = call.command()

    verbosity = environment.number("HIPCC_VERBOSE", least=0) or 0
    if verbosity & VERBOSE_PATHS:
        write(STDOUT, f"HIP_PATH={hip}\nHIP_PLATFORM=nvidia\nHIP_COMPILER=nvcc\nHIP_RUNTIME=cuda\nCUDA_PATH={cuda}\n")
    if verbosity & VERBOSE_ARGUMENTS:
        write(STDOUT, f"hipcc-args: {shlex.join(words)}\n")
    if verbosity & VERBOSE_COMMAND:
        write(STDOUT, f"hipcc-cmd: {shlex.join(command)}\n")

    if "--short-version" in words:
        write(STDOUT, f"{version or 'unknown'}\n")
    elif "--version" in words:
        write(STDOUT, f"HIP version: {version or 'unknown'}\n")
    if "--cxxflags" in words:
        write(STDOUT, f"{shlex.join(call.cxx_flags())}\n")
    if "--ldflags" in words:
        write(STDOUT, f"{shlex.join(call.link_flags())}\n")
    if not {"--short-version", "--cxxflags", "--ldflags"}.isdisjoint(words):
        return 0
    try:
        signals.become(command)
    except OSError as error:
        cure = "set CUDA_PATH to the CUDA toolkit, or unset HIP_PLATFORM to build for AMD"
        raise ToolchainError(f"cannot run {printable(command[0])}: {error.strerror}; {cure}") from None


def _without_genco(words: list[str]) -> list[str]:
    if words[0] != "--genco":
        return words
    rest = (f"-I{word.partition('=')[2]}/include" if word.startswith(_PATH_OPTIONS) else word for word in words[1:])
    return ["-ptx", *rest]


class _Call:
    """A command line as hipcc reads it: word by word, knowing of no option with a value but `-o` and `-x`."""

    def __init__(self, words: Sequence[str], release: Release, hip: str, cuda: str) -> None:
        self._release, self._hip, self._cuda = release, hip, cuda
        self._is_perl = release < CXX_HIPCC_SINCE
        self._marks_each_file = self._is_perl and release >= _LANGUAGE_PER_FILE_SINCE
        self._forwarded: list[str] = []
        self._for_c: list[str] = []
        self._for_cxx: list[str] = []
        self._languages: set[str] = set()  # that an input may have, so far
        self._is_forced = self._compiles_c = self._compiles_cxx = False
        previous = ""
        for word in filter(None, words):
            if previous == "-o":
                self._forwarded.append(word)
            else:
                self._read(word, previous)
            previous = word
        self._lists_headers = "-M" in words
        self._links = {"-c", "-E", "-M", "--genco"}.isdisjoint(words)

    def command(self) -> list[str]:
        defaults, appended = [], []
        if self._compiles_c:
            defaults += [*self._includes(), *self._for_c, *self._dependency_flags()]
        if self._compiles_cxx:
            defaults += self.cxx_flags()
        if self._compiles_c or self._compiles_cxx:
            appended += environment.words("HIPCC_COMPILE_FLAGS_APPEND")
        if self._links:
            defaults += self.link_flags()
            appended += environment.words("HIPCC_LINK_FLAGS_APPEND")
        rest = [*appended, *self._forwarded] if self._is_perl else [*self._forwarded, *appended]
        return [os.path.join(self._cuda, "bin/nvcc"), *defaults, *rest]

    def cxx_flags(self) -> list[str]:
        as_cuda = ["-x", "cu"] if "c++" in self._languages and not self._marks_each_file else []
        return [_QUIET, *self._includes(), *self._for_cxx, *as_cuda, *self._dependency_flags()]

    def link_flags(self) -> list[str]:
        return [_QUIET, "-lcuda", "-lcudart", f"-L{self._cuda}/lib64"]

    def _includes(self) -> list[str]:
        flags = []
        if self._release < _CUDA_INCLUDE_UNTIL:
            flags += ["-isystem", f"{self._cuda}/include"]
        if self._hip != "/usr" or not self._is_perl:
            flags += ["-isystem", f"{self._hip}/include"]
        return flags

    def _dependency_flags(self) -> list[str]:
        return ["-M", "-D__CUDACC__"] if self._lists_headers else []

    def _read(self, word: str, previous: str) -> None:
        if word.startswith(_SWALLOWED):
            return
        if word == "-fPIC" or word.startswith("-Wl,"):  # which nvcc would refuse
            self._for_cxx += ["-Xcompiler", word]
            return
        language = f"-x{word}" if previous == "-x" else word
        if word == "-x":
            self._is_forced = True
        elif language in ("-xc", "-xc++", "-xhip"):
            self._is_forced, self._languages = True, {language.removeprefix("-x")}
        elif not word.startswith("-"):
            self._read_input(word)
        elif word == "-use_fast_math" and not (self._is_perl and self._release >= FAST_MATH_UNTIL):
            self._for_c.append("-DHIP_FAST_MATH")
            self._for_cxx.append("-DHIP_FAST_MATH")
        elif word == "-stdlib=libc++" and word not in self._for_cxx:
            self._for_cxx.append(word)
        self._forwarded.append(word)

    def _read_input(self, path: str) -> None:
        if not self._is_forced:
            self._guess_language(path)
        if "c" in self._languages:
            self._compiles_c = True
        elif self._languages:
            self._compiles_cxx = True

    def _guess_language(self, path: str) -> None:
        is_cuda = path.endswith(CUDA_SUFFIXES) and environment.text("HIP_COMPILE_CXX_AS_HIP") != "0"
        if path.endswith(".c"):
            self._languages.add("c")
            self._forwarded += ["-x", "c"]
        elif path.endswith((*CXX_SUFFIXES, ".hip")) or is_cuda:
            self._compiles_cxx = True
            if path.endswith(CXX_SUFFIXES):
                self._languages.add("c++")
            if self._marks_each_file:
                self._forwarded += ["-x", "cu"]
