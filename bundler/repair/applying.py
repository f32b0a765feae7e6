"""Carries out a plan: write a copy, verify it, and only then give it its name."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from hipcc_py.bundler.base.binary import Chunks, map_file
from hipcc_py.bundler.base.errors import printable, reading
from hipcc_py.bundler.base.file_attributes import take_after
from hipcc_py.bundler.base.output import pour_chunks, reporting, staged
from hipcc_py.bundler.check.requirements import KPACK_SINCE
from hipcc_py.bundler.elf import archive
from hipcc_py.bundler.elf.archive_rewriter import write_changed_archive
from hipcc_py.bundler.files.locate import Binary
from hipcc_py.bundler.host.wrappers import KPACK_MAGIC

from .kpack_moves import embed, move_out
from .options import Progress, RepairError, no_progress, release_name
from .planning import FilePart, RepairPlan, part_name
from .rewriting import Workspace, rewritten
from .verifying import verify


def apply_repair(
    plan: RepairPlan,
    output: str | os.PathLike[str] | None,
    progress: Progress | None = None,
    *,
    kpack: str | os.PathLike[str] | None = None,
) -> int:
    """Write the repaired file, with the owner, mode and attributes of the original, and return its size.

    `output` may be the file itself. With None, the result is made and verified but not kept.
    `kpack` is a folder, into which the device code then moves, an archive for each target.
    Raises `Error`, and leaves `output` as it was, unless the result passes `check` but for `plan.faults`.
    """
    progress = progress or no_progress
    output = None if output is None else os.fspath(output)
    if kpack is not None and plan.options.rocm and plan.options.rocm < KPACK_SINCE:
        cause = f"{release_name(plan.options.rocm)} does not read kpack archives"
        raise RepairError(
            f"{printable(plan.path)}: {cause}. Drop --kpack, or name {release_name(KPACK_SINCE)} or later."
        )
    in_place = output is not None and os.path.exists(output) and os.path.samefile(output, plan.path)
    if not plan.changes and kpack is None and (in_place or output is None):
        verify(plan, plan.data, progress)
        return len(plan.data)
    # Libraries are mostly named through links, and it is the file behind them that is meant.
    destination = os.path.realpath(output) if output and in_place and os.path.islink(output) else output
    with _scratch_for(destination) as path, reporting(destination or path):
        write_verified(plan, path, progress)
        take_after(path, plan.path, replaces=in_place)  # it may refuse, so no archive is written before it
        if kpack is not None:
            whole = Binary(map_file(path), plan.path)
            os.unlink(path)
            with reading(plan.path), open(path, "w+b") as file:
                move_out(whole, file, destination or path, os.fspath(kpack) if destination else f"{path}.kpack")
            take_after(path, plan.path, replaces=in_place)
        return os.path.getsize(path)


def write_verified(plan: RepairPlan, path: str, progress: Progress) -> None:
    """`path` is a scratch file."""
    with open(path, "w+b") as file:
        _write(plan, file, os.path.dirname(path), progress)
    verify(plan, map_file(path), progress, path)


@contextmanager
def _scratch_for(destination: str | None) -> Iterator[str]:
    if destination is not None:
        with staged(destination) as path:
            yield path
    else:
        with tempfile.TemporaryDirectory(prefix="hipcc-py-") as folder:
            yield os.path.join(folder, "repaired")


def _write(plan: RepairPlan, file: BinaryIO, folder: str, progress: Progress) -> None:
    def contents(part: FilePart) -> Chunks:
        binary = Binary(plan.data[part.offset : part.offset + part.size], part_name(plan.path, part))
        if not part.edits:
            return [binary.data]
        scratch = Workspace(folder, lambda offset: progress("Writing", part.offset + offset, len(plan.data)))
        with reading(binary.name):
            return rewritten(binary, part.edits, scratch)

    if archive.is_archive(plan.data):
        members = [range(part.offset, part.offset + part.size) for part in plan.parts]
        write_changed_archive(file, plan.data, members, map(contents, plan.parts))
    elif plan.options.embed and any(each.magic == KPACK_MAGIC for each in Binary(plan.data, plan.path).wrappers):
        with reading(plan.path):
            embed(Binary(plan.data, plan.path), plan.parts[0].edits, file)
    else:
        pour_chunks(file, contents(plan.parts[0]))
