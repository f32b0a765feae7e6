"""Precompiles a preamble, unless clang's output shows that to be unsafe."""

import os
import re
import time
import zlib
from collections.abc import Callable, Sequence
from functools import partial

from hipcc_py.bundler.base.depfiles import read_depfile
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.cache.store import Store
from hipcc_py.linker.interface.cache_keys import stamp
from hipcc_py.linker.interface.jobs import Job, Outcome, Spawn

from .candidates import Preamble
from .freshness import take_snapshot
from .losses import lost_errors, probe
from .losses.lambdas import counted_lambdas, placeholders
from .losses.source_order import in_source_order
from .pass_line import Pass
from .precompiled import KIND, SOURCE, PrecompiledHeader, absolute

_WORDS_ONLY = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else 32 for byte in range(256))
_LOCATED_DIAGNOSTIC = re.compile(rb"(?m)^.*:\d+:\d+: (?:warning|error): .*")
_TO_IR = ("-w", "-cuid=0", "-emit-llvm", "-disable-llvm-passes")


class _Declined(Exception):
    """The headers are at fault, so the answer lasts as long as they do."""


def build(
    key: str, preamble: Preamble, each_pass: Pass, store: Store, spawn: Spawn, scratch_path: Callable[[str], str]
) -> PrecompiledHeader:
    """Make and store a precompiled header, or the reason why there can be none.

    Trouble that may pass, such as a kill or a full disk, raises an error and leaves no mark.
    """
    if not store.write_file(KIND, source := f"{key}-{SOURCE}", preamble.text):
        raise Error("the cache cannot be written")
    clang = _Clang(preamble, store.path(KIND, source), each_pass, spawn, scratch_path)
    started = time.time_ns()
    # The user vouches that a project's templates mean the same when they are instantiated early.
    options = [
        "-Wdate-time",
        "-emit-pch",
        "-fno-pch-timestamp",
        *["-fpch-instantiate-templates"] * (not preamble.is_listed),
    ]
    outcome, paths = clang.run(options, ["-sys-header-deps"])
    headers = {path: _read(path) for path in paths}
    header = PrecompiledHeader(key, take_snapshot(headers, preamble, each_pass))
    if not preamble.is_listed and not outcome.status and b"-Wdate-time" not in outcome.stderr:
        header, outcome = header._replace(warnings=outcome.stderr), outcome._replace(stderr=b"")
    try:
        header, image = _examined(header, clang.with_stored_source(_output(outcome)), clang)
        words = set(b" ".join([preamble.text, *headers.values()]).translate(_WORDS_ONLY).split())
        size = sum(map(len, headers.values()))
        header = header._replace(
            checksum=zlib.crc32(image, zlib.crc32(preamble.text)), size=size, identifiers=b" %b " % b" ".join(words)
        )
    except _Declined as reason:
        header, image = header._replace(refusal=str(reason)), b""
    if not headers or any((stamp(path) or (started,))[0] >= started for path in headers):
        raise Error("a header is missing, or changed while clang read it")
    if (image and not store.write_file(KIND, header.file_name, image)) or not header.save(store):
        raise Error("the cache cannot be written")
    return header


def _examined(header: PrecompiledHeader, image: bytes, clang: "_Clang") -> tuple[PrecompiledHeader, bytes]:
    preamble, each_pass, paths = clang.preamble, clang.each_pass, header.snapshot.files
    found = set(map(os.path.realpath, paths))
    for line in (line for line in preamble.lines if line.header and os.path.realpath(line.header) not in found):
        raise _Declined(f"clang finds {line.name} elsewhere than at {line.header}")
    for path in (path for path in paths if preamble.is_listed and path not in each_pass.toolchain):
        raise _Declined(f"{path} is not the toolchain's")

    outcome, user_headers = clang.run([*_TO_IR, *_generating_everything(each_pass)], [], marked=True, after=probe.PROBE)
    every_function = IrModule(_output(outcome))
    watched = lost_errors.functions_to_watch(every_function, each_pass.is_for_device, preamble.is_listed)
    header = header._replace(user_headers=tuple(user_headers), watched=watched)
    if not preamble.is_listed:
        reminder = probe.reminder_of_variables(every_function, each_pass.is_for_device)
        try:
            lambdas = counted_lambdas(every_function, partial(clang.ir_from, image))
        except _Declined:
            lambdas = None
        if lambdas is None:
            raise _Declined("a lambda outside any function could be taken for one in the source")
        precompiled = clang.ir_from(image, reminder + placeholders(lambdas) + probe.PROBE)
        for difference in probe.differences(every_function, precompiled):
            raise _Declined(difference)
        return header._replace(reminder=reminder, lambdas=lambdas), image
    for path in user_headers:
        raise _Declined(f"{path} is not included as a system header")
    if each_pass.is_for_device and not (image := in_source_order(image, clang.ir_from)):
        raise _Declined("HIP's helper functions would come out in another order")
    return header, image


def _generating_everything(each_pass: Pass) -> list[str]:
    if not each_pass.traits.keeps_inline_functions:
        return ["-femit-all-decls"]
    # On the device, a variable that is kept would look like one that host code uses.
    variables = [] if each_pass.is_for_device else ["-fkeep-persistent-storage-variables", "-fkeep-static-consts"]
    return ["-fkeep-inline-functions", *variables]


class _Clang:
    """A pass's own command, run on a preamble in place of its source. Large files come through standard output."""

    def __init__(
        self, preamble: Preamble, stored: str, each_pass: Pass, spawn: Spawn, scratch_path: Callable[[str], str]
    ) -> None:
        self.preamble, self.each_pass = preamble, each_pass
        self._spawn, self._scratch_path = spawn, scratch_path
        # Quoted includes start beside the source, so clang is told that the text is there.
        self._stored = os.fsencode(stored)
        self._pretended = os.path.join(preamble.folder or "/", SOURCE.rjust(len(self._stored), "_"))

    def with_stored_source(self, image: bytes) -> bytes:
        """A precompiled header needs its source to exist. A path of equal length can take the other's place."""
        pretended = os.fsencode(absolute(self._pretended))
        return image.replace(pretended, self._stored.rjust(len(pretended), b"/"))

    def run(
        self, options: Sequence[str], listing: Sequence[str], marked: bool = False, after: bytes = b""
    ) -> tuple[Outcome, list[str]]:
        """How it went, and the headers that the depfile lists."""
        wrapper, *forced = self.preamble.forced
        marks = [self._saved("marks.h", lost_errors.MARKS)] if marked else []
        includes = [word for header in (wrapper, *marks, *forced) for word in ("-include", header)]
        depfile = self._saved("preamble.d", b"")
        listing = ["-dependency-file", depfile, "-MT", "preamble", *listing]
        outcome = self._run([*includes, *listing, *options], self._pretended, self.preamble.text + after)
        listed = read_depfile(_read(depfile) if os.path.exists(depfile) else b"").prerequisites
        return outcome, [path for path in listed[1:] if path not in marks]

    def ir_from(self, image: bytes, source: bytes = b"") -> IrModule:
        options = ["-include-pch", self._saved("trial.pch", image), *_TO_IR]
        return IrModule(_output(self._run(options, "/hipcc-py-probe.hip", source)))

    def _run(self, options: Sequence[str], name: str, text: bytes) -> Outcome:
        source = ["-remap-file", f"{name};{self._saved('source.h', text)}", "-x", "hip", name]
        return self._spawn(Job([*self._shared(options), *options, "-o", "-", *source], label="precompile headers"))

    def _shared(self, options: Sequence[str]) -> list[str]:
        """Debug information would only slow the examination."""
        return [
            word for word in self.each_pass.shared if "-emit-pch" in options or not word.startswith("-debug-info-kind")
        ]

    def _saved(self, name: str, contents: bytes) -> str:
        write_chunks(path := self._scratch_path(name), [contents])
        return path


def _output(outcome: Outcome) -> bytes:
    if diagnostic := _LOCATED_DIAGNOSTIC.search(outcome.stderr):
        raise _Declined(os.fsdecode(diagnostic[0]))
    if outcome.status:
        raise Error(f"clang ended with status {outcome.status}")
    if outcome.stderr:
        raise _Declined(os.fsdecode(outcome.stderr.partition(b"\n")[0]))
    return outcome.stdout


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
