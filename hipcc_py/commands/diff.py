"""Compare the device code of two builds, by target and kernel. Order, packaging and unit hashes do not count.

Exits with 0 if they are the same, 1 if they differ, and 2 for a bad call or an unreadable file.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.files.device_code import DeviceCode, iter_device_code
from hipcc_py.bundler.report.comparison import Difference, Source, compare_sources
from hipcc_py.console.progress import progress
from hipcc_py.reports import report
from hipcc_py.reports.cells import Styled
from hipcc_py.reports.json_report import print_json
from hipcc_py.reports.kernel_names import fitted_names, readable_candidates
from hipcc_py.reports.selection import ANY_FILE, add_target_option, require_match, target_filter
from hipcc_py.reports.wording import counted, some_of
from hipcc_py.toolchain.llvm_tools import installed_llvm

_MARKS = {"added": Styled("+", "green"), "removed": Styled("-", "red"), "changed": Styled("~", "yellow")}
_LABELS = {"vgprs": "VGPRs", "agprs": "AGPRs", "sgprs": "SGPRs", "lds": "LDS"}
_LABELS |= {"vgpr_spills": "VGPR spills", "sgpr_spills": "SGPR spills"}
_LINE_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MOST_KERNELS = 5


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py diff", description=__doc__)
    add = parser.add_argument
    add("old", metavar="OLD", help=ANY_FILE)
    add("new", metavar="NEW", help="another")
    add("--kernel", metavar="NAME", help="only the kernel or function that has NAME in its name, and what it reaches")
    add("--disassemble", action="store_true", help="with --kernel: also the instructions that changed")
    add(
        "--worse",
        action="store_true",
        help="count only a lost kernel or target, less occupancy, more spills or scratch",
    )
    add("--json", action="store_true", help="write JSON")
    add_target_option(parser)
    return parser


def main(arguments: list[str]) -> int:
    options = (usage := parser()).parse_intermixed_args(arguments)
    if options.disassemble and options.kernel is None:
        usage.error("--disassemble needs --kernel NAME; without both, diff names the kernels that changed")
    is_wanted, targets = target_filter(options.target), set[str]()
    old, new = (Source(path, partial(_pieces, path, is_wanted, targets)) for path in (options.old, options.new))
    with readable_candidates(options.json), installed_llvm() as llvm:
        differences = compare_sources(old, new, llvm, options.kernel, options.disassemble)
    require_match([options.old, options.new], options.target, targets)
    is_same, is_worse = not differences, any(each.is_worse for each in differences)
    differences = [each for each in differences if each.is_worse or not options.worse]
    if options.json:
        print_json("diff", old=options.old, new=options.new, same=is_same, worse=is_worse, differences=differences)
    elif differences:
        _print(differences, printable(options.old), printable(options.new))
    elif not is_same:
        report.line("The device code differs, but no kernel is gone or worse.")
    elif targets:
        subject = (
            "The device code" if options.kernel is None else f"'{printable(options.kernel)}', with all it reaches,"
        )
        report.line(f"{subject} is the same, on {counted(sum(map(is_wanted, targets)), 'target')}.")
    else:
        report.line("Neither has device code.")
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
        names = fitted_names({name for each in own for name in (each.name, *each.kernels)}, used=17)
        for difference in own:
            _print_difference(difference, names)


def _print_difference(difference: Difference, names: dict[str, str]) -> None:
    report.line("  ", _MARKS[difference.change], f" {difference.subject} {names[difference.name]}".rstrip())
    if difference.change == "changed":
        report.line(Styled(f"      {_changes(difference)}", "dim"))
    if difference.kernels:
        report.line(f"      reached by {some_of([names[each] for each in difference.kernels], _MOST_KERNELS)}")
    for text in difference.instructions:
        report.line(Styled(text, _LINE_STYLES.get(text[0], "")))


def _changes(difference: Difference) -> str:
    changes = []
    if difference.code_changed:
        changes.append("contents" if difference.subject in ("variable", "payload") else "code")
    for measure, values in difference.measures.items():
        old, new = ("none" if value is None else value for value in values)
        changes.append(f"{_LABELS.get(measure, measure.replace('_', ' '))} {old} -> {new}")
    return ", ".join(changes)
