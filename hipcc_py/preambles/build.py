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
    """Make and store a preamble, or the reason why there can be none. None if the cache cannot take it."""
    if not store.write_file(KIND, source_name(key), opening.text):
        return None
    source = store.path(KIND, source_name(key))
    # The source's folder is searched first for its quoted includes. `_misled` checks that no header's are affected.
    beside = ["-iquote", opening.folder] if opening.folder else []
    forced = [word for header in opening.forced for word in ("-include", header)]

    def clang(*options: str, on: str = source) -> Outcome:
        argv = [*each_pass.shared[:2], *beside, *each_pass.shared[2:], *options, "-x", "hip", on]
        return spawn(Job(argv, label="precompile headers"))

    def emit(image: bytes) -> bytes:
        write_chunks(path := scratch_path("trial.pch"), [image])
        outcome = clang("-include-pch", path, "-emit-llvm", "-disable-llvm-passes", "-o", "-", on=os.devnull)
        return b"" if outcome.status else outcome.stdout

    compiled, depfile = scratch_path("preamble.pch"), scratch_path("preamble.d")
    started = time.time_ns()
    listing = ["-dependency-file", depfile, "-MT", "preamble", "-sys-header-deps"]
    # The language lets a compiler instantiate early, and the standard headers are written to mean the same if it does.
    early = ["-fpch-instantiate-templates"] if opening.is_standard else []
    outcome = clang(*forced, *listing, *early, "-emit-pch", "-fno-pch-timestamp", "-o", compiled)
    if outcome.status < 0:
        return None
    paths = read_depfile(_read(depfile)).prerequisites or [line.header for line in opening.lines if line.header]
    headers = {path: _read(path) for path in paths if path != source}
    searched = [*beside[1:], *each_pass.quote_folders, *each_pass.user_folders, *each_pass.toolchain_folders]
    searched += ["."] if len(opening.forced) > 1 else []
    preamble = Preamble(key, take_snapshot(headers, opening.text, searched, each_pass))
    if any((stamp(path) or (started,))[0] >= started for path in headers):
        return None  # a header changed while clang was reading it

    def own(path: str) -> bool:
        return not each_pass.is_toolchain_header(path)

    code = {path: without_comments(text) for path, text in headers.items()}
    refusals = ["clang has something to say about the headers"] if outcome.status or outcome.stderr else []
    refusals += [*hazards.in_text(code, own), *_misled(code, opening)]
    image = _read(compiled)
    if not refusals and not opening.is_standard:
        own_code = hazards.own_code(clang(*forced, "-E", "-o", "-").stdout, own)
        refusals += [*hazards.in_own_code(own_code), *hazards.in_emitted_code(emit(image))]
        preamble = preamble._replace(device_names=hazards.device_names(own_code))
    if not refusals and each_pass.is_for_device and "-fgpu-rdc" in each_pass.shared:
        image = in_source_order(image, emit) or b""
        refusals += [] if image else ["HIP's helper functions would come out in another order"]

    if refusals:
        preamble = preamble._replace(refusal=refusals[0])
    else:
        words = set(b" ".join([opening.text, *code.values()]).translate(_WORDS_ONLY).split())
        size = sum(map(len, headers.values()))
        preamble = preamble._replace(checksum=zlib.crc32(image), size=size, identifiers=b" %b " % b" ".join(words))
        if not store.write_file(KIND, preamble.file_name, image):
            return None
    return preamble if preamble.save(store) else None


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
