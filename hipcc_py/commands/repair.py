"""Mend, prune, compress or convert the device code of a file. The result is verified before it is kept."""

import argparse
import os
from collections.abc import Sequence

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.base.output import refuse_overwriting
from hipcc_py.bundler.files.locate import open_binary
from hipcc_py.bundler.files.package_kinds import is_package
from hipcc_py.bundler.gpu.releases import format_release, parse_release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.bundler.offload.bundle import Entry
from hipcc_py.bundler.repair import RepairPlan, apply_repair, plan_repair, repair_package
from hipcc_py.bundler.repair.options import parse_kept
from hipcc_py.console import environment, messages
from hipcc_py.console.progress import progress
from hipcc_py.doctor.stack import runtime_loaded_by
from hipcc_py.driver.link.link_services import LinkServices
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.plan.session import open_session
from hipcc_py.linker.interface.response_files import expand
from hipcc_py.linker.relink import Relink
from hipcc_py.reports import report
from hipcc_py.reports.cells import Styled
from hipcc_py.reports.selection import split_lists
from hipcc_py.reports.wording import byte_size, counted, some_of
from hipcc_py.toolchain.discovery import find_toolchain

# FILE comes first, or --relink would take it for one of its inputs.
_USAGE = """%(prog)s FILE (-o OUT | --in-place | --dry-run) [--keep ID,...]
                       [--compress | --decompress] [--rocm X.Y] [--strip-debug]
                       [--kpack DIR | --embed] [--relink INPUT ...]"""


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py repair", usage=_USAGE, description=__doc__)
    add = parser.add_argument
    add("file", metavar="FILE", help="a program, library, object, archive, bundle, code object, wheel or folder")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("-o", "--output", metavar="OUT", help="write the result here")
    where.add_argument("--in-place", action="store_true", help="replace FILE")
    add("--keep", action="append", default=[], metavar="ID,...", help="keep only the code that these GPUs load")
    storage = parser.add_mutually_exclusive_group()
    storage.add_argument("--compress", action="store_const", const=True, help="compress each bundle")
    storage.add_argument("--decompress", action="store_const", const=False, dest="compress", help="decompress them")
    add("--rocm", metavar="X.Y", help="convert it for this release of ROCm")
    add("--strip-debug", action="store_true", help="take the debug information out of the device code")
    kpack = parser.add_mutually_exclusive_group()
    kpack.add_argument("--kpack", metavar="DIR", help="move the device code into an archive per GPU, in this folder")
    kpack.add_argument("--embed", action="store_true", help="bring it back from such archives")
    add("--relink", nargs="+", action="extend", metavar="INPUT", help="link the device code again from these files")
    add("--dry-run", action="store_true", help="show the edits and verify the result, but keep nothing")
    return parser


def main(arguments: list[str]) -> int:
    options = (usage := parser()).parse_args(arguments)
    if not (options.output or options.in_place or options.dry_run):
        usage.error("give -o OUT or --in-place, or --dry-run to see the edits")
    keep = split_lists(options.keep, expands=False)
    gpus = parse_kept(keep)
    rocm = None if options.rocm is None else format_release(parse_release(options.rocm))
    output = options.file if options.in_place else options.output
    if os.path.isdir(options.file) or is_package(map_file(options.file)):
        if options.relink or options.kpack is not None or options.embed:
            usage.error("--relink, --kpack and --embed take one program or library, not a package")
        return _repair_package(options, keep, rocm, None if options.dry_run else output)
    replacements = _relinked(options.file, options.relink, gpus, output) if options.relink else None
    runtime = _runtime_of(options.file) if options.compress and not rocm else None

    with progress("Reading", in_logs=True) as meter:
        plan = plan_repair(
            options.file,
            keep=keep,
            compress=options.compress,
            rocm=rocm,
            runtime=runtime,
            replacements=replacements,
            progress=meter.move_to,
            strip_debug=options.strip_debug,
            embed=options.embed,
        )
        size = apply_repair(plan, None if options.dry_run else output, meter.move_to, kpack=options.kpack)
    for warning in plan.warnings:
        messages.warn(f"{printable(options.file)}: {warning}")
    if not _is_standard_output(output):
        with report.of_finished_work():
            _print_changes(plan)
            _print_conclusion(plan, size, None if options.dry_run else output, options.kpack)
    return _report_faults([f"{each.with_place}\n  {each.cure}" for each in plan.faults])


def _repair_package(options: argparse.Namespace, keep: Sequence[str], rocm: str | None, output: str | None) -> int:
    with progress("Reading", in_logs=True) as meter:
        done = repair_package(
            options.file,
            output,
            keep=keep,
            compress=options.compress,
            rocm=rocm,
            strip_debug=options.strip_debug,
            progress=meter.move_to,
        )
    for warning in done.warnings:
        messages.warn(warning)
    if not _is_standard_output(output):
        with report.of_finished_work():
            report.line(
                Styled(f"{printable(output or options.file)}: ", "bold"),
                f"{counted(len(done.rewritten), 'file')} rewritten and {len(done.dropped):,} dropped, ",
                f"from {byte_size(done.old_size)} to {byte_size(done.new_size)}",
                f", which saves {byte_size(done.old_size - done.new_size)}" if done.new_size < done.old_size else "",
                "" if output else "; not written (dry run)",
            )
    return _report_faults(done.faults)


def _report_faults(faults: Sequence[str]) -> int:
    for fault in faults:
        messages.error(f"an older fault remains: {fault}")
    return 1 if faults else 0


def _relinked(path: str, words: Sequence[str], keep: Sequence[TargetId], output: str | None) -> dict[int, list[Entry]]:
    inputs = expand(words)
    if (binary := open_binary(path)).windows:
        raise Error(f"{printable(path)}: --relink does not take a Windows file; link it again")
    relink = Relink(binary, inputs)
    refuse_overwriting([output], inputs)
    # The line only chooses the device linker's flags; the host is not linked again.
    line = CommandLine(["-fgpu-rdc", os.devnull, *environment.words("HIPCC_LINK_FLAGS_APPEND")])
    with open_session(line, find_toolchain()) as session:
        return relink.run(keep, LinkServices(session))


def _runtime_of(path: str) -> str | None:
    release = runtime_loaded_by(path)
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
        many = len(where) > 3 and where[0].startswith("bundle ")
        aside = f"  ({counted(len(where), 'bundle') if many else some_of(where, 2)})" if has_several else ""
        report.line(f"  {text}", Styled(aside, "dim"))


def _print_conclusion(plan: RepairPlan, size: int, output: str | None, kpack: str | None) -> None:
    name = Styled(f"{printable(output or plan.path)}: ", "bold")
    if kpack is not None:
        report.line(f"  move the device code to {printable(kpack)}")
    elif not plan.changes:
        report.line(name, "nothing to change", "" if plan.faults else "; it passes `check`")
        return
    edits = len(plan.changes) + (0 if kpack is None else 1)
    change = f"{byte_size(plan.size)} to {byte_size(size)}"
    done = Styled("verified", "bold green") if output else "verified, but not written (dry run)"
    report.line(name, f"{counted(edits, 'edit')}, from {change}, ", done)
