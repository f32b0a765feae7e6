"""Precompiles a preamble, unless clang's output shows that to be unsafe."""

import os
import zlib
from collections.abc import Callable
from functools import partial

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.llvm.ir_text import IrModule
from hipcc_py.cache.store import Store
from hipcc_py.driver.compile.passes.pass_line import Pass
from hipcc_py.linker.interface.jobs import Spawn

from .candidates import Preamble
from .freshness import take_snapshot
from .losses import lost_errors, probe
from .losses.lambdas import counted_lambdas, placeholders
from .losses.source_order import in_source_order
from .precompiled import KIND, SOURCE, PrecompiledHeader
from .trials import TO_IR, Declined, Trials, contents_of, output_of


def build(
    key: str, preamble: Preamble, each_pass: Pass, store: Store, spawn: Spawn, scratch_path: Callable[[str], str]
) -> PrecompiledHeader:
    """Make and store a precompiled header, or the reason why there can be none.

    Trouble that may pass, such as a kill or a full disk, raises an error and leaves no mark.
    """
    if not store.write_file(KIND, source := f"{key}-{SOURCE}", preamble.text):
        raise Error("the cache cannot be written")
    each_pass = each_pass.narrowed if preamble.is_narrow else each_pass
    clang = Trials(preamble, each_pass, spawn, scratch_path, store.path(KIND, source))
    # The user vouches that a project's templates mean the same when they are instantiated early.
    options = [
        "-Wdate-time",
        "-emit-pch",
        "-fno-pch-timestamp",
        *["-fpch-instantiate-templates"] * (not preamble.is_listed),
    ]
    outcome, paths = clang.run(options, ["-sys-header-deps"])
    headers = contents_of(paths)
    header = PrecompiledHeader(key, take_snapshot(headers, preamble, each_pass))
    if not preamble.is_listed and not outcome.status and b"-Wdate-time" not in outcome.stderr:
        header, outcome = header._replace(warnings=outcome.stderr), outcome._replace(stderr=b"")
    try:
        header, image = _examined(header, clang.with_stored_source(output_of(outcome)), clang)
        checksum = zlib.crc32(image, zlib.crc32(preamble.text))
        header = header._replace(checksum=checksum, size=sum(map(len, headers.values())))
    except Declined as reason:
        header, image = header._replace(refusal=str(reason)), b""
    clang.require_unchanged(paths)
    if (image and not store.write_file(KIND, header.file_name, image)) or not header.save(store):
        raise Error("the cache cannot be written")
    return header


def _examined(header: PrecompiledHeader, image: bytes, clang: Trials) -> tuple[PrecompiledHeader, bytes]:
    def ir_from(image: bytes, source: bytes = b"") -> IrModule:
        return clang.ir_from(clang.saved("trial.pch", image), source)

    preamble, each_pass, paths = clang.preamble, clang.each_pass, header.snapshot.files
    found = set(map(os.path.realpath, paths))
    for line in (line for line in preamble.lines if line.header and os.path.realpath(line.header) not in found):
        raise Declined(f"clang finds {line.name} elsewhere than at {line.header}")
    for path in (path for path in paths if preamble.is_listed and path not in each_pass.toolchain):
        raise Declined(f"{path} is not the toolchain's")

    outcome, user_headers = clang.run([*TO_IR, *clang.generating_everything()], (), lost_errors.MARKS, probe.PROBE)
    every_function = IrModule(output_of(outcome))
    watched = lost_errors.functions_to_watch(every_function, each_pass.is_for_device, preamble.is_listed)
    header = header._replace(user_headers=tuple(user_headers), watched=watched)
    if not preamble.is_listed:
        reminder = probe.reminder_of_variables(every_function, each_pass.is_for_device)
        try:
            lambdas = counted_lambdas(every_function, partial(ir_from, image))
        except Declined:
            lambdas = None
        if lambdas is None:
            raise Declined("a lambda outside any function could be taken for one in the source")
        precompiled = ir_from(image, reminder + placeholders(lambdas) + probe.PROBE)
        for difference in probe.differences(every_function, precompiled):
            raise Declined(difference)
        return header._replace(reminder=reminder, lambdas=lambdas), image
    for path in user_headers:
        raise Declined(f"{path} is not included as a system header")
    if each_pass.is_for_device and not (image := in_source_order(image, ir_from)):
        raise Declined("HIP's helper functions would come out in another order")
    if preamble.has_library:
        plain = IrModule(output_of(clang.run(TO_IR, after=probe.PROBE)[0]))
        for difference in probe.library_differences(
            plain, every_function, ir_from(image, probe.PROBE), each_pass.is_for_device
        ):
            raise Declined(difference)
    return header, image
