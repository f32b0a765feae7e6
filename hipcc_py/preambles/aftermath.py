"""After a pass that used a preamble: put its diagnostics and depfile right, or find that only a plain pass can."""

import os
import re
from collections.abc import Iterator

from hipcc_py.bundler import elf
from hipcc_py.bundler.llvm import bitcode
from hipcc_py.bundler.llvm.text_search import may_hold_text
from hipcc_py.bundler.output import write_chunks
from hipcc_py.driver.depfile_format import Depfile, read_depfile, write_depfile

from .openings import Opening
from .passes import Pass
from .preamble import Preamble


def restore_diagnostics(
    stderr: bytes, source: str, opening: Opening, preamble: Preamble, each_pass: Pass
) -> bytes | None:
    """The diagnostics as a plain pass would have worded them, or None if that is not certain."""
    if not stderr:
        return stderr
    names = tuple(re.escape(os.fsencode(path)) for path in (each_pass.source, source))
    stack = re.compile(rb"(?:In file included from %b:1:\n)?In file included from %b:(\d+):" % names)
    stderr = stack.sub(lambda match: os.fsencode(opening.lines[int(match[1]) - 1].origin), stderr)
    giveaways = (source, "<built-in>", "<command line>", *preamble.respelt)
    return None if any(os.fsencode(text) in stderr for text in giveaways) else stderr


def restore_depfile(path: str, source: str, preamble: Preamble, each_pass: Pass) -> None:
    """Clang lists a precompiled header's inputs by their absolute paths, and our preamble's source with them."""
    with open(path, "rb") as file:
        depfile = read_depfile(file.read())
    listed = set(map(os.path.abspath, depfile.prerequisites))
    lists_all = "-sys-header-deps" in each_pass.own
    headers = [each for each in preamble.snapshot.files if lists_all or os.path.abspath(each) in listed]
    main = re.sub(r"^(\./+)+", "", each_pass.source)
    dropped = {main, source, *preamble.respelt}
    headers += [each for each in depfile.prerequisites if each not in dropped]
    phony = headers if "-MP" in each_pass.own else []
    write_chunks(path, [write_depfile(Depfile(depfile.targets, [main, *headers], phony))])


def holds_respelt_path(output: bytes, preamble: Preamble) -> bool:
    """Whether a header's absolute path got into the code, as through `__builtin_FILE` or a lambda's name."""
    folders = {os.path.dirname(path) + "/" for path in preamble.respelt}
    # A folder is quick to rule out, and stands for many headers.
    suspects = tuple(folder for folder in folders if may_hold_text(output, os.fsencode(folder)))
    return any(may_hold_text(output, os.fsencode(path)) for path in preamble.respelt if path.startswith(suspects))


def suspect_symbols(output: bytes, each_pass: Pass, preamble: Preamble) -> Iterator[str]:
    """Undefined symbols that may mark a lost error.

    A call from a `__host__ __device__` function to the wrong side is an error only once that function is used. Clang
    does not save such pending errors, so with a precompiled header the call is compiled, to an undefined symbol.
    """
    with open(each_pass.source, "rb") as file:
        source = file.read()
    for symbol in _undefined(memoryview(output)):
        names = _source_names(symbol)
        if each_pass.is_for_device:
            declared = (rb"__(?:device|global|constant|managed)__[^;{}]*\b%b\b" % os.fsencode(name) for name in names)
            is_for_device = preamble.device_names.any.intersection(names) or any(re.search(d, source) for d in declared)
            may_be_in_preamble = symbol.startswith("__") or all(map(preamble.mentions, names))
            if may_be_in_preamble and not is_for_device:
                yield symbol
        elif symbol.startswith(("_ZL", "__ocml", "__ockl")) or preamble.device_names.only.intersection(names):
            yield symbol


def _undefined(output: memoryview) -> list[str]:
    if bitcode.is_bitcode(output):
        return [each.name for each in bitcode.read_module(output).symbols if not each.defined and each.kind != "lds"]
    return [symbol.name for symbol in elf.Elf(output).symbols if symbol.name and not symbol.defined]


def _source_names(symbol: str) -> list[str]:
    """The identifiers in a mangled name."""
    if not symbol.startswith("_Z"):
        return [symbol] if symbol.isidentifier() else []
    names, position = [], 0
    while match := re.compile(r"[1-9]\d*").search(symbol, position):
        position = match.end() + int(match[0])
        names.append(symbol[match.end() : position])
    return [name for name in names if name.isidentifier()]
