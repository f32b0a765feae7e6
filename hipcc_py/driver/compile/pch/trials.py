"""Runs a pass's own command on a preamble in place of its source. Large files come through standard output."""

import os
from collections.abc import Callable

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.depfiles import read_depfile
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.jobs.diagnostics import headlines
from hipcc_py.linker.interface.jobs import Outcome, Spawn

from .preambles import Preamble
from .precompiled import SOURCE, absolute, shaping

TO_IR = ("-w", "-cuid=0", "-emit-llvm", "-disable-llvm-passes")


class Refused(Exception):
    """The headers are at fault, so the answer lasts as long as they do."""


class Trials:
    def __init__(
        self, preamble: Preamble, cc1: Cc1, spawn: Spawn, scratch_path: Callable[[str], str], stored: str
    ) -> None:
        """`stored` is where the preamble's text lies in the cache."""
        self.preamble, self.command = preamble, shaping(cc1)
        self.without_debug = self.command.without("-debug-info-kind=")  # which would only slow a trial
        self._spawn, self._scratch_path = spawn, scratch_path
        # Quoted includes start beside the source, so clang is told that the text is there.
        self._stored = os.fsencode(stored)
        self._pretended = os.path.join(preamble.folder or "/", SOURCE.rjust(len(self._stored), "_"))

    def with_stored_source(self, image: bytes) -> bytes:
        """A precompiled header needs its source to exist. A path of equal length can take the other's place."""
        pretended = os.fsencode(absolute(self._pretended))
        return image.replace(pretended, self._stored.rjust(len(pretended), b"/"))

    def run(self, command: Cc1, before: bytes = b"") -> tuple[Outcome, list[str]]:
        """How it went, and the headers that the depfile lists. `before` comes straight after clang's wrapper."""
        wrapper, *forced = self.preamble.forced
        first = [self._saved("first.h", before)] if before else []
        includes = [word for header in (wrapper, *first, *forced) for word in ("-include", header)]
        depfile = self._scratch_path("preamble.d")
        command = command.plus(*includes, "-dependency-file", depfile, "-MT", "preamble")
        outcome = self._run(command, self._pretended, self.preamble.text)
        if not os.path.exists(depfile):
            return outcome, []
        return outcome, [path for path in read_depfile(bytes(map_file(depfile))).prerequisites[1:] if path not in first]

    def ir_from(self, image: bytes, source: bytes = b"") -> IrModule:
        command = self.without_debug.plus("-include-pch", self._saved("trial.pch", image), *TO_IR)
        return IrModule(output_of(self._run(command, "/hipcc-py-probe.hip", source)))

    def _saved(self, name: str, contents: bytes) -> str:
        write_chunks(path := self._scratch_path(name), [contents])
        return path

    def _run(self, command: Cc1, name: str, text: bytes) -> Outcome:
        command = command.plus("-o", "-", "-remap-file", f"{name};{self._saved('source.h', text)}")
        return self._spawn(command._replace(source=name).job("precompile headers"))


def output_of(outcome: Outcome) -> bytes:
    if in_source := [each for each in headlines(outcome.stderr) if each.origin[-1:].isdigit()]:  # as in a.h:3:1
        raise Refused(os.fsdecode(in_source[0].text))
    if outcome.status:
        raise Error(f"clang ended with status {outcome.status}")
    if outcome.stderr:
        raise Refused(os.fsdecode(outcome.stderr.partition(b"\n")[0]))
    return outcome.stdout
