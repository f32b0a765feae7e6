"""Mend, prune, compress or convert the device code of a file. The result is verified before it is kept."""

import argparse
import os
from collections.abc import Sequence

from hipcc_py import environment, messages
from hipcc_py.bundler.bundle import Entry
from hipcc_py.bundler.errors import Error, printable
from hipcc_py.bundler.locate import open_binary
from hipcc_py.bundler.processors import format_release, parse_release
from hipcc_py.bundler.repair import RepairPlan, apply_repair, plan_repair
from hipcc_py.bundler.repair.options import parse_kept
from hipcc_py.bundler.targets import TargetId

from . import report
from .progress import byte_progress
from .report import Styled, counted, some_of
from .selection import split_lists


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py repair", description=__doc__)
    add = parser.add_argument
    add("file", metavar="FILE", help="a program, library, object, archive, bundle or code object")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("-o", "--output", metavar="OUT", help="write the result here")
    where.add_argument("--in-place", action="store_true", help="replace FILE")
    add("--keep", action="append", default=[], metavar="ID,...", help="keep only the code that these GPUs load")
    storage = parser.add_mutually_exclusive_group()
    storage.add_argument("--compress", action="store_const", const=True, help="compress each bundle")
    storage.add_argument("--decompress", action="store_const", const=False, dest="compress", help="decompress them")
    add("--rocm", metavar="X.Y", help="convert it for this release of ROCm")
    add("--relink", nargs="+", action="extend", metavar="INPUT", help="link the device code again from these files")
    add("--dry-run", action="store_true", help="show the edits and verify the result, but keep nothing")
    return parser


def main(arguments: list[str]) -> int:
    options = (usage := parser()).parse_args(arguments)
    if not (options.output or options.in_place or options.dry_run):
        usage.error("give -o OUT or --in-place, or --dry-run to see the edits")
    keep = [parse_kept(text) for text in split_lists(options.keep)]
    rocm = None if options.rocm is None else format_release(parse_release(options.rocm))
    output = options.file if options.in_place else options.output
    replacements = _relinked(options.file, options.relink, keep, output) if options.relink else None
    runtime = _runtime_of(options.file) if options.compress and not rocm else None

    with byte_progress() as progress:
        plan = plan_repair(
            options.file,
            keep=keep,
            compress=options.compress,
            rocm=rocm,
            runtime=runtime,
            replacements=replacements,
            progress=progress,
        )
        size = apply_repair(plan, None if options.dry_run else output, progress)
    for warning in plan.warnings:
        messages.warn(f"{printable(options.file)}: {warning}")
    if not _is_standard_output(output):
        _print_changes(plan)
        _print_conclusion(plan, size, None if options.dry_run else output)
    return 0


def _relinked(path: str, words: Sequence[str], keep: Sequence[TargetId], output: str | None) -> dict[int, list[Entry]]:
    from hipcc_py.driver.command_line import CommandLine
    from hipcc_py.driver.linking import Linking
    from hipcc_py.driver.session import Session
    from hipcc_py.jobs.runner import Runner
    from hipcc_py.linker.relink import Relink
    from hipcc_py.linker.response_files import expand
    from hipcc_py.toolchain.discovery import find_toolchain

    inputs = expand(words)
    relink = Relink(open_binary(path), inputs)
    if output and os.path.isfile(output) and any(os.path.samefile(output, each) for each in inputs):
        raise Error(f"{printable(output)}: the output is also an input of --relink; give -o another name")
    with Runner() as runner:
        # The line only chooses the device linker's flags; the host is not linked again.
        line = CommandLine(["-fgpu-rdc", os.devnull, *environment.words("HIPCC_LINK_FLAGS_APPEND")])
        return relink.run(keep, Linking(Session(line, find_toolchain(), runner)))


def _runtime_of(path: str) -> str | None:
    """The release of the libamdhip64 that the file would load here."""
    from hipcc_py.doctor.loader import RUNTIME, Library, Loader
    from hipcc_py.linker.runtime import runtime_release

    try:
        image = open_binary(path).image
        name = next((name for name in image.needed if name.startswith(RUNTIME)), None) if image else None
        loader = Loader(environment.text("HIP_LIB_PATH"))
        found = loader.find(name, Library(path, os.path.abspath(path), "")).path if name else None
    except Error:
        return None  # planning names the damage
    release = runtime_release([found]) if found else None
    return release and format_release(release)


def _is_standard_output(path: str | None) -> bool:
    return path in ("/dev/stdout", "/dev/fd/1")


def _print_changes(plan: RepairPlan) -> None:
    """Each edit once, however many bundles share it."""
    places: dict[str, list[str]] = {}
    for member, bundle, edit in plan.changes:
        places.setdefault(str(edit), []).append(printable(member) if member else f"bundle {bundle}")
    has_several = len({(change.member, change.bundle) for change in plan.changes} | {(None, 0)}) > 1
    for text, where in places.items():
        many = where[3:] and where[0].startswith("bundle ")
        aside = f"  ({counted(len(where), 'bundle') if many else some_of(where, 2)})" if has_several else ""
        report.line(f"  {text}", Styled(aside, "dim"))


def _print_conclusion(plan: RepairPlan, size: int, output: str | None) -> None:
    name = Styled(f"{printable(output or plan.path)}: ", "bold")
    if not plan.changes:
        report.line(name, "nothing to change; it passes `check`")
        return
    change = f"{report.size(plan.size)} to {report.size(size)}"
    done = Styled("verified", "bold green") if output else "verified, but not written (dry run)"
    report.line(name, f"{counted(len(plan.changes), 'edit')}, from {change}, ", done)
