"""Puts right the diagnostics and the depfile of a pass that used a precompiled header, or finds that none can."""

import os
import re

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.depfiles import Depfile, read_depfile, write_depfile
from hipcc_py.bundler.base.output import write_chunks
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.text_search import may_hold_text
from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.driver.compile.passes.context import Settings
from hipcc_py.driver.compile.passes.files_read import as_listed
from hipcc_py.jobs.diagnostics import COUNT

from .preambles import Preamble
from .precompiled import SOURCE, PrecompiledHeader, absolute

_LOST_PUSH = (b"-Wignored-pragmas", b"pop could not pop")  # said of a pop whose push was in a header
_COLOUR = "\x1b["  # with a precompiled header, clang leaves the keywords of a quoted line plain


def restore_diagnostics(stderr: bytes, preamble: Preamble, header: PrecompiledHeader, source: str) -> bytes | None:
    """The diagnostics as a plain pass would have worded them, or None if that is not certain."""
    if header.warnings:
        stderr = _joined(header.warnings, stderr)
    if not stderr or any(text in stderr for text in _LOST_PUSH):
        return None if stderr else stderr
    names = re.escape(os.fsencode(source)), b".*" + re.escape(SOURCE.encode())
    stack = re.compile(rb"(?:In file included from %b:1:\n)?In file included from %b:(\d+):" % names)
    stderr = stack.sub(lambda match: os.fsencode(preamble.lines[int(match[1]) - 1].origin), stderr)
    if not preamble.is_listed:
        for path in header.snapshot.files:
            if (respelt := absolute(path)) != path:
                stderr = stderr.replace(os.fsencode(f"{respelt}:"), os.fsencode(f"{path}:"))
        return stderr
    giveaways = (SOURCE, "<built-in>", "<command line>", _COLOUR, *header.respelt)
    return None if any(os.fsencode(text) in stderr for text in giveaways) else stderr


def _joined(first: bytes, second: bytes) -> bytes:
    """The warnings of two runs, with one count at the end."""
    both, count_line = first + second, COUNT + b"\n"
    if not (counts := re.findall(count_line, both)):
        return both
    total = sum(int(count) for count, _ in counts)
    noun = b"warnings" if total > 1 else b"warning"
    return re.sub(count_line, b"", both) + b"%d %b generated%b\n" % (total, noun, counts[0][1])


def restore_depfile(cc1: Cc1, header: PrecompiledHeader) -> None:
    """Clang lists a precompiled header's inputs by their absolute paths, and not what `__has_include` found."""
    depfile = read_depfile(bytes(map_file(path := cc1.value("-dependency-file"))))
    main = as_listed(cc1.source)
    dropped = {main, *header.respelt}
    headers = list(header.snapshot.files if cc1.has("-sys-header-deps") else header.user_headers)
    headers += [each for each in depfile.prerequisites if each not in dropped and not each.endswith(SOURCE)]
    write_chunks(path, [write_depfile(Depfile(depfile.targets, [main, *headers], headers if cc1.has("-MP") else []))])


def shows_precompiling(cc1: Cc1, header: PrecompiledHeader, settings: Settings) -> bool:
    """Whether a pass's output holds something that depends on how its headers were read."""
    if settings.is_vouched_for and cc1.has("-debug-info-kind="):
        return False  # the user has accepted that this differs
    output = bytes(map_file(cc1.output))
    # Bitcode keeps the place of inline assembly as an offset into all that clang has read.
    is_intermediate = cc1.is_front_end or (cc1.is_for_device and settings.links_bitcode)
    keeps_bitcode = cc1.has("-emit-llvm-bc") and not (is_intermediate or settings.is_vouched_for)
    if keeps_bitcode and bitcode.uses_metadata_kind(memoryview(output), "srcloc"):
        return True
    # A header's absolute path, as from `__builtin_FILE`. A folder is quick to rule out, and stands for many headers.
    respelt = header.respelt
    folders = {os.path.dirname(path) + "/" for path in respelt}
    suspects = tuple(folder for folder in folders if may_hold_text(output, os.fsencode(folder)))
    return any(may_hold_text(output, os.fsencode(path)) for path in respelt if path.startswith(suspects))
