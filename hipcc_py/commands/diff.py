"""Compare the device code of two builds, by target and kernel. Order, packaging and unit hashes do not count.

Exits with 0 if they are the same, 1 if they differ, and 2 for a bad call or an unreadable file.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.files.device_code import DeviceCode, iter_device_code
from hipcc_py.bundler.report.comparison import Difference, compare_code
from hipcc_py.console.progress import progress
from hipcc_py.reports import report
from hipcc_py.reports.cells import Styled
from hipcc_py.reports.json_report import print_json
from hipcc_py.reports.llvm_child import LlvmChild
from hipcc_py.reports.selection import ANY_FILE, add_target_option, require_match, target_filter
from hipcc_py.reports.wording import counted

_MARKS = {"added": Styled("+", "green"), "removed": Styled("-", "red"), "changed": Styled("~", "yellow")}
_LABELS = {"vgprs": "VGPRs", "agprs": "AGPRs", "sgprs": "SGPRs", "lds": "LDS"}
_LABELS |= {"vgpr_spills": "VGPR spills", "sgpr_spills": "SGPR spills"}


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py diff", description=__doc__)
    parser.add_argument("old", metavar="OLD", help=ANY_FILE)
    parser.add_argument("new", metavar="NEW", help="another")
    parser.add_argument("--json", action="store_true", help="write JSON")
    parser.add_argument(
        "--worse",
        action="store_true",
        help="count only a lost kernel or target, less occupancy, or more spills or scratch",
    )
    add_target_option(parser)
    return parser


def main(arguments: list[str]) -> int:
    options = parser().parse_intermixed_args(arguments)
    is_wanted, targets = target_filter(options.target), set[str]()
    with LlvmChild() as llvm:

        def disassemble(bitcode: memoryview) -> str:
            if (text := llvm(bitcode)) is None:
                names = f"{printable(options.old)} or {printable(options.new)}"
                raise Error(f"the bitcode in {names} is damaged, or too new; set HIP_CLANG_PATH to its clang")
            return text

        old, new = (_pieces(path, is_wanted, targets) for path in (options.old, options.new))
        differences = compare_code(old, new, disassemble)
    require_match([options.old, options.new], options.target, targets)
    is_same, is_worse = not differences, any(each.is_worse for each in differences)
    differences = [each for each in differences if each.is_worse or not options.worse]
    if options.json:
        print_json("diff", old=options.old, new=options.new, same=is_same, worse=is_worse, differences=differences)
    elif differences:
        _print(differences, printable(options.old), printable(options.new))
    elif not is_same:
        report.line("The device code differs, but no kernel is gone or worse.")
    else:
        report.line(
            f"The device code is the same, on {counted(sum(map(is_wanted, targets)), 'target')}."
            if targets
            else "Neither has device code."
        )
    return 1 if differences else 0


def _pieces(path: str, is_wanted: Callable[[str], bool], targets: set[str]) -> Iterator[DeviceCode]:
    with progress(f"Reading {printable(path)}") as meter:
        for code in meter.counting(iter_device_code(path)):
            targets.add(code.target)
            if is_wanted(code.target):
                yield code


def _print(differences: Sequence[Difference], old: str, new: str) -> None:
    for target, group in groupby(differences, key=lambda difference: difference.target):
        own, heading = list(group), Styled(printable(target), "bold cyan")
        if own[0].subject == "target":
            report.line(heading, f": {own[0].change}, only in {new if own[0].change == 'added' else old}")
            continue
        counts = Counter(difference.change for difference in own)
        report.line(heading, ": ", ", ".join(f"{count:,} {change}" for change, count in sorted(counts.items())))
        for difference in own:
            report.line("  ", _MARKS[difference.change], f" {difference.subject} {difference.name}".rstrip())
            if difference.change == "changed":
                report.line(Styled(f"      {_changes(difference)}", "dim"))


def _changes(difference: Difference) -> str:
    changes = ["contents" if difference.subject in ("variable", "payload") else "code"] * difference.code_changed
    for measure, values in difference.measures.items():
        old, new = ("none" if value is None else value for value in values)
        changes.append(f"{_LABELS.get(measure, measure.replace('_', ' '))} {old} -> {new}")
    return ", ".join(changes)
