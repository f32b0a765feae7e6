"""Runs a pass's own command on a preamble in place of its source. Large files come through standard output."""

import os
import re
import time
from collections.abc import Callable, Sequence

from hipcc_py.bundler.base.depfiles import read_depfile
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.linker.interface.cache_keys import stamp
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from .candidates import Preamble
from .precompiled import SOURCE, absolute

TO_IR = ("-w", "-cuid=0", "-emit-llvm", "-disable-llvm-passes")
_LOCATED_DIAGNOSTIC = re.compile(rb"(?m)^.*:\d+:\d+: (?:warning|error): .*")


class Declined(Exception):
    """The headers are at fault, so the answer lasts as long as they do."""


class Trials:
    def __init__(
        self, preamble: Preamble, each_pass: Pass, spawn: Spawn, scratch_path: Callable[[str], str], stored: str = ""
    ) -> None:
        """`stored` is where the preamble's text lies in the cache."""
        self.preamble, self.each_pass = preamble, each_pass
        self._spawn, self._scratch_path = spawn, scratch_path
        self._started = time.time_ns()
        # Quoted includes start beside the source, so clang is told that the text is there.
        self._stored = os.fsencode(stored)
        self._pretended = os.path.join(preamble.folder or "/", SOURCE.rjust(len(self._stored), "_"))

    def with_stored_source(self, image: bytes) -> bytes:
        """A precompiled header needs its source to exist. A path of equal length can take the other's place."""
        pretended = os.fsencode(absolute(self._pretended))
        return image.replace(pretended, self._stored.rjust(len(pretended), b"/"))

    def run(
        self, options: Sequence[str], listing: Sequence[str] = (), before: bytes = b"", after: bytes = b""
    ) -> tuple[Outcome, list[str]]:
        """How it went, and the headers that the depfile lists. `before` comes straight after clang's wrapper."""
        wrapper, *forced = self.preamble.forced
        first = [self.saved("first.h", before)] if before else []
        includes = [word for header in (wrapper, *first, *forced) for word in ("-include", header)]
        depfile = self.saved("preamble.d", b"")
        listing = ["-dependency-file", depfile, "-MT", "preamble", *listing]
        outcome = self._run([*includes, *listing, *options], self._pretended, self.preamble.text + after)
        listed = read_depfile(_read(depfile) if os.path.exists(depfile) else b"").prerequisites
        return outcome, [path for path in listed[1:] if path not in first]

    def run_preprocessed(self, options: Sequence[str], text: bytes) -> Outcome:
        return self._run(options, "/hipcc-py-probe.hipi", text, "hip-cpp-output")

    def ir_from(self, precompiled: str, source: bytes = b"", options: Sequence[str] = ()) -> IrModule:
        options = ["-include-pch", precompiled, *TO_IR, *options]
        return IrModule(output_of(self._run(options, "/hipcc-py-probe.hip", source)))

    def generating_everything(self) -> list[str]:
        if not self.each_pass.traits.keeps_inline_functions:
            return ["-femit-all-decls"]
        # On the device, a variable that is kept would look like one that host code uses.
        variables = ["-fkeep-persistent-storage-variables", "-fkeep-static-consts"]
        return ["-fkeep-inline-functions", *([] if self.each_pass.is_for_device else variables)]

    def require_unchanged(self, headers: Sequence[str]) -> None:
        if not headers or any((stamp(path) or (self._started,))[0] >= self._started for path in headers):
            raise Error("a header is missing, or changed while clang read it")

    def saved(self, name: str, contents: bytes) -> str:
        write_chunks(path := self._scratch_path(name), [contents])
        return path

    def _run(self, options: Sequence[str], name: str, text: bytes, language: str = "hip") -> Outcome:
        source = ["-remap-file", f"{name};{self.saved('source.h', text)}", "-x", language, name]
        return self._spawn(Job([*self._shared(options), *options, "-o", "-", *source], label="precompile headers"))

    def _shared(self, options: Sequence[str]) -> list[str]:
        """Debug information would only slow the examination."""
        return [
            word for word in self.each_pass.shared if "-emit-pch" in options or not word.startswith("-debug-info-kind")
        ]


def output_of(outcome: Outcome) -> bytes:
    if diagnostic := _LOCATED_DIAGNOSTIC.search(outcome.stderr):
        raise Declined(os.fsdecode(diagnostic[0]))
    if outcome.status:
        raise Error(f"clang ended with status {outcome.status}")
    if outcome.stderr:
        raise Declined(os.fsdecode(outcome.stderr.partition(b"\n")[0]))
    return outcome.stdout


def contents_of(headers: Sequence[str]) -> dict[str, bytes]:
    return {path: _read(path) for path in headers}


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
