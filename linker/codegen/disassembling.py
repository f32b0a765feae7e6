"""Gets each module's outline: from the cache, or through llvm-dis."""

import marshal
import os
from collections.abc import Sequence
from itertools import chain

from hipcc_py.linker.inputs.objects import DeviceModule
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.linker.interface.jobs import Job
from hipcc_py.linker.interface.protocols import Driver

from .bitcode_files import BitcodeFiles
from .outline import Outline, read_outline, unpack_outline

_KIND = "outlines"
_BATCH_BYTES = 1 << 20  # of bitcode for one llvm-dis, which takes as long to start as to print 200 KB


def find_outlines(
    modules: Sequence[DeviceModule], files: BitcodeFiles, disassembler: str, driver: Driver
) -> dict[DeviceModule, Outline]:
    """The outlines of those modules that LLVM can read."""
    cache = driver.executor.cache
    keys = {module: key_of(marshal.version, files.digest(module)) for module in modules}
    stored = {module: cache.get(_KIND, key) if cache else None for module, key in keys.items()}
    outlines = {module: unpack_outline(packed) for module, packed in stored.items() if packed}
    unknown = {files.path(module): module for module in modules if module not in outlines}

    batches: list[list[str]] = []
    room = 0
    for path in unknown:
        if room <= 0:
            batches.append([])
            room = _BATCH_BYTES
        batches[-1].append(path)
        room -= os.path.getsize(path)
    outcomes = driver.run([Job([disassembler, *batch], label="disassemble bitcode") for batch in batches])
    readable = (batch for batch, outcome in zip(batches, outcomes, strict=True) if not outcome.status)
    for path in chain.from_iterable(readable):
        text_path = path.removesuffix(".bc") + ".ll"
        with open(text_path, "rb") as file:
            outline = outlines[unknown[path]] = read_outline(file.read())
        os.unlink(text_path)
        if cache:
            cache.put(_KIND, keys[unknown[path]], outline.pack())
    return outlines
