"""Precompiles a preamble, unless that would be unsafe."""

import os
import zlib
from functools import partial

from hipcc_py.bundler.base.binary import words_in
from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.base.temporary_folders import has_room
from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.cache.snapshot import take_snapshot
from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes import files_read
from hipcc_py.driver.compile.passes.cc1 import Cc1
from hipcc_py.driver.compile.passes.context import Context
from hipcc_py.linker.interface.jobs import Spawn

from . import plain_parse, pragmas
from .losses import differences, lost_errors
from .losses.lambdas import counted_lambdas, placeholders
from .losses.source_order import in_source_order
from .preambles import Preamble
from .precompiled import KIND, SOURCE, PrecompiledHeader
from .toolchain_headers import toolchain_folders
from .trials import Refused, Trials, output_of

_SHARE_OF_CACHE = 8  # a build needs one for each target at once, and they must not push each other out


def build(key: str, preamble: Preamble, cc1: Cc1, store: Store, context: Context, spawn: Spawn) -> PrecompiledHeader:
    """Make and store a precompiled header, or the reason why there can be none.

    Trouble that may pass, such as a kill or a full disk, raises an error and leaves no mark.
    """
    if not store.write_file(KIND, f"{key}-{SOURCE}", preamble.text) or not has_room(store.folder):
        raise Error("the cache cannot be written, or its disk is nearly full")
    clang = _trials(key, preamble, cc1, store, context, spawn)
    # The user vouches that a project's templates mean the same when they are instantiated early.
    early = [] if preamble.is_listed else ["-fpch-instantiate-templates"]
    outcome, paths = clang.run(clang.command.plus("-emit-pch", "-fno-pch-timestamp", "-sys-header-deps", *early))
    header = _describing(key, paths, clang, context)
    if not preamble.is_listed and not outcome.status:
        header, outcome = header._replace(warnings=outcome.stderr), outcome._replace(stderr=b"")
    try:
        image = clang.with_stored_source(output_of(outcome))
        if len(image) > store.limit // _SHARE_OF_CACHE:
            raise Refused("the cache is too small for it (HIPCC_PY_CACHE_SIZE)")
        header = header._replace(user_headers=_preprocessed(header, clang, context))
        if preamble.is_listed:
            image = _of_toolchain(header, image, clang, context)
        else:
            header = _of_project(header, image, plain_parse.ir_for(header, clang, store, context), clang)
        header = header._replace(checksum=zlib.crc32(image, zlib.crc32(preamble.text)))
    except Refused as reason:
        header, image = header._replace(refusal=str(reason)), b""
    if not paths or not context.digests.are_settled(paths):
        raise Error("a header is missing, or changed while clang read it")
    if (image and not store.write_file(KIND, header.file_name, image)) or not header.save(store):
        raise Error("the cache cannot be written")
    return header


def assist(key: str, preamble: Preamble, cc1: Cc1, store: Store, context: Context, spawn: Spawn) -> None:
    """Do part of the `build` that another call is at."""
    plain_parse.leave_for_maker(key, _trials(key, preamble, cc1, store, context, spawn), store, context)


def _trials(key: str, preamble: Preamble, cc1: Cc1, store: Store, context: Context, spawn: Spawn) -> Trials:
    return Trials(preamble, cc1, spawn, context.scratch_path, store.path(KIND, f"{key}-{SOURCE}"))


def _describing(key: str, paths: list[str], clang: Trials, context: Context) -> PrecompiledHeader:
    preamble = clang.preamble
    searched = [*filter(None, [preamble.folder]), *clang.command.searched_folders]
    if len(preamble.forced) > 1:
        searched.append(".")
    naming = [*clang.command.argv, os.fsdecode(preamble.text), *(f"<{name}>" for name in preamble.forced)]
    is_named = not (preamble.is_listed or preamble.lines)  # nothing asks what such a header mentions
    identifiers = words_in(b"" if is_named else b" ".join(map(context.digests.text_of, paths)))
    return PrecompiledHeader(
        key, take_snapshot(paths, searched, naming, context.digests), b" %b " % b" ".join(identifiers)
    )


def _preprocessed(header: PrecompiledHeader, clang: Trials, context: Context) -> tuple[str, ...]:
    """Refuse what shows in the headers' text. Returns those of them that are not the system's."""
    found = set(map(os.path.realpath, header.snapshot.files))
    for line in clang.preamble.lines:
        if line.header and os.path.realpath(line.header) not in found:
            raise Refused(f"clang finds {line.name} elsewhere than at {line.header}")
    outcome, user_headers = clang.run(files_read.timeless(clang.command.plus("-E")))
    if files_read.tells_the_time(text := output_of(outcome)):
        raise Refused("it uses __DATE__ or __TIME__")
    if pragma := pragmas.first_unsafe(text, f"{context.settings.hip_path}/include/hip"):
        raise Refused(f"the effect of `{pragma}` could be lost")
    return tuple(user_headers)


def _of_toolchain(header: PrecompiledHeader, image: bytes, clang: Trials, context: Context) -> bytes:
    """`test_differential.py` holds these headers to a plain parse, so they need no trial here."""
    toolchain = toolchain_folders(clang.command, context.settings.hip_path)
    for path in header.snapshot.files:
        if path not in toolchain or path in header.user_headers:
            raise Refused(f"{path} is not the toolchain's, or is not included as a system header")
    if clang.command.is_for_device and not (image := in_source_order(image, clang.ir_from)):
        raise Refused("HIP's helper functions would come out in another order")
    return image


def _of_project(header: PrecompiledHeader, image: bytes, every_function: IrModule, clang: Trials) -> PrecompiledHeader:
    """Compare it with a plain parse, and make good what can be."""
    is_for_device = clang.command.is_for_device
    reminder = differences.reminder_of_variables(every_function, is_for_device)
    try:
        lambdas = counted_lambdas(every_function, partial(clang.ir_from, image))
    except Refused:
        lambdas = None
    if lambdas is None:
        raise Refused("a lambda outside any function could be taken for one in the source")
    precompiled = clang.ir_from(image, reminder + placeholders(lambdas))
    if difference := next(differences.between(every_function, precompiled), None):
        raise Refused(difference)
    watched = lost_errors.functions_to_watch(every_function, is_for_device)
    return header._replace(watched=watched, reminder=reminder, lambdas=lambdas)
