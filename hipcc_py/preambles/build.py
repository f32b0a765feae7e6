"""Precompiling an opening, if that is safe."""

import os
import re
import time
import zlib
from collections.abc import Callable, Iterator, Mapping

from hipcc_py.bundler.output import write_chunks
from hipcc_py.cache.store import Store
from hipcc_py.driver.depfile_format import read_depfile
from hipcc_py.linker.fingerprints import stamp
from hipcc_py.linker.jobs import Job, Outcome, Spawn

from . import hazards
from .directives import without_comments
from .freshness import take_snapshot
from .openings import Opening
from .passes import Pass
from .preamble import KIND, Preamble, source_name
from .source_order import in_source_order

_WORDS_ONLY = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else 32 for byte in range(256))


def build(
    key: str, opening: Opening, each_pass: Pass, store: Store, spawn: Spawn, scratch_path: Callable[[str], str]
) -> Preamble | None:
    """Make and store a preamble, or the reason why there can be none. None if it must be tried again later."""
    if not store.write_file(KIND, source_name(key), opening.text):
        return None
    clang = _Clang(store.path(KIND, source_name(key)), opening, each_pass, spawn, scratch_path)
    started = time.time_ns()
    outcome, image, headers = clang.precompile()
    preamble = Preamble(key, take_snapshot(headers, opening.text, _searched(opening, each_pass), each_pass))
    if outcome.status < 0 or any((stamp(path) or (started,))[0] >= started for path in headers):
        return None  # clang was killed, or a header changed while it was reading

    def own(path: str) -> bool:
        return not each_pass.is_toolchain_header(path)

    code = {path: without_comments(text) for path, text in headers.items()}
    refusals = ["clang has something to say about the headers"] if outcome.status or outcome.stderr else []
    refusals += [*hazards.in_text(code, own), *_misled(code, opening)]
    if not refusals and not opening.is_standard:
        own_code = hazards.own_code(clang.preprocess(), own)
        refusals += [*hazards.in_own_code(own_code), *hazards.in_emitted_code(clang.emit(image))]
        preamble = preamble._replace(device_names=hazards.device_names(own_code))
    if not refusals and each_pass.is_for_device and "-fgpu-rdc" in each_pass.shared:
        image = in_source_order(image, clang.emit) or b""
        refusals += [] if image else ["HIP's helper functions would come out in another order"]

    if refusals:
        preamble = preamble._replace(refusal=refusals[0])
    else:
        size, identifiers = sum(map(len, headers.values())), _identifiers([opening.text, *code.values()])
        preamble = preamble._replace(checksum=zlib.crc32(image), size=size, identifiers=identifiers)
    is_stored = bool(refusals) or store.write_file(KIND, preamble.file_name, image)
    return preamble if is_stored and preamble.save(store) else None


class _Clang:
    """A pass's own command, run on an opening in place of its source."""

    def __init__(
        self, source: str, opening: Opening, each_pass: Pass, spawn: Spawn, scratch_path: Callable[[str], str]
    ) -> None:
        self._source, self._opening, self._spawn, self._scratch_path = source, opening, spawn, scratch_path
        # The source's folder is searched first for its quoted includes. `_misled` checks that no header's are affected.
        beside = ["-iquote", opening.folder] if opening.folder else []
        self._command = [*each_pass.shared[:2], *beside, *each_pass.shared[2:]]
        self._forced = [word for header in opening.forced for word in ("-include", header)]

    def precompile(self) -> tuple[Outcome, bytes, dict[str, bytes]]:
        """How it went, the precompiled header, and the contents of each header that went into it."""
        compiled, depfile = self._scratch_path("preamble.pch"), self._scratch_path("preamble.d")
        listing = ["-dependency-file", depfile, "-MT", "preamble", "-sys-header-deps"]
        # A compiler may instantiate early, and the standard headers are written to mean the same if it does.
        early = ["-fpch-instantiate-templates"] if self._opening.is_standard else []
        outcome = self._run([*self._forced, *listing, *early, "-emit-pch", "-fno-pch-timestamp", "-o", compiled])
        paths = read_depfile(_read(depfile)).prerequisites or [
            each.header for each in self._opening.lines if each.header
        ]
        return outcome, _read(compiled), {path: _read(path) for path in paths if path != self._source}

    def preprocess(self) -> bytes:
        return self._run([*self._forced, "-E", "-o", "-"]).stdout

    def emit(self, image: bytes) -> bytes:
        """The IR that a precompiled header yields with no source."""
        write_chunks(path := self._scratch_path("trial.pch"), [image])
        outcome = self._run(["-include-pch", path, "-emit-llvm", "-disable-llvm-passes", "-o", "-"], os.devnull)
        return b"" if outcome.status else outcome.stdout

    def _run(self, options: list[str], source: str | None = None) -> Outcome:
        argv = [*self._command, *options, "-x", "hip", source or self._source]
        return self._spawn(Job(argv, label="precompile headers"))


def _searched(opening: Opening, each_pass: Pass) -> list[str]:
    """The folders that a search for a header starts from."""
    folders = [*each_pass.quote_folders, *each_pass.user_folders, *each_pass.toolchain_folders]
    return [*filter(None, [opening.folder]), *folders, *(["."] if len(opening.forced) > 1 else [])]


def _identifiers(texts: list[bytes]) -> bytes:
    return b" %b " % b" ".join(set(b" ".join(texts).translate(_WORDS_ONLY).split()))


def _misled(code: Mapping[str, bytes], opening: Opening) -> Iterator[str]:
    """Quoted includes that found a file in the source's folder, which a plain compile searches only for the source."""
    for path, text in code.items() if opening.folder else ():
        for name in map(os.fsdecode, re.findall(rb'(?:include|__has_include\s*\()\s*"([^"]+)"', text)):
            is_beside = os.path.isfile(os.path.join(os.path.dirname(path), name))
            if not is_beside and os.path.isfile(os.path.join(opening.folder or "", name)):
                yield f"{path} includes {name}, which is also beside the source"


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""
