"""Say whether the runtime will load a file's device code, and if not, why and what to do.

Exits with 0 if it will, 1 if there is an error among the findings, and 2 for a bad call or an unreadable file.
"""

import argparse
import os
import sys
from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.check.baseline import without_known
from hipcc_py.bundler.check.findings import Finding, require_kinds
from hipcc_py.bundler.check.verdict import Verdict, check_path, with_findings
from hipcc_py.bundler.gpu.releases import format_release, parse_release
from hipcc_py.bundler.gpu.targets import TargetId, parse_target
from hipcc_py.bundler.report.matrix import gpu_matrix
from hipcc_py.console import messages
from hipcc_py.reports import report
from hipcc_py.reports.cells import Cell, Column, Styled
from hipcc_py.reports.json_report import print_json
from hipcc_py.reports.overview import member_name
from hipcc_py.reports.selection import ANY_FILE, add_gpu_options, named_gpus, split_lists
from hipcc_py.reports.wording import counted, some_of

if TYPE_CHECKING:
    from hipcc_py.loading.load_check import Loaded

_SHOWN_OF_A_KIND = 20


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py check", description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help=ANY_FILE)
    add_gpu_options(parser, "a GPU that it must serve, such as gfx90a:xnack-")
    add("--rocm", metavar="X.Y", help="the release of ROCm that must load it")
    add("--load", action="store_true", help="also have the installed runtime load it, on a pretend GPU")
    add("--exclude", action="append", default=[], metavar="GLOB", help="leave out the files that match")
    add("--ignore", action="append", default=[], metavar="CODE", help="leave out a kind of finding, such as left-out")
    add("--baseline", metavar="OLD.json", help="leave out the findings of an earlier `check --json`")
    add("--matrix", action="store_true", help="show which file serves which GPU")
    add("--json", action="store_true", help="write JSON")
    return parser


def main(arguments: list[str]) -> int:
    options = parser().parse_intermixed_args(arguments)
    gpus = named_gpus(options)
    rocm = None if options.rocm is None else format_release(parse_release(options.rocm))
    ignored = split_lists(options.ignore)
    require_kinds(ignored, "--ignore ")
    verdicts: list[Verdict] = []
    errors: list[str] = []
    matrix: dict[str, dict[str, str]] = {}
    loaded: dict[str, Loaded | None] = {}
    for path in options.files:
        try:
            verdict = check_path(path, gpus, rocm, exclude=options.exclude, ignore=ignored)
            if options.load:
                from hipcc_py.loading.load_check import load_path  # a quarter of a plain check's start-up

                loaded[path], found = load_path(verdict, gpus, options.exclude)
                verdict = with_findings(verdict, [*verdict.findings, *(f for f in found if f.kind not in ignored)])
            if options.baseline:
                verdict = without_known(verdict, options.baseline)
            columns = gpus or [parse_target(each) for each in verdict.targets]
            rows = gpu_matrix(path, columns, rocm, exclude=options.exclude) if options.matrix else {}
        except Error as error:
            errors.append(str(error))
            messages.error(str(error))
            continue
        verdicts.append(verdict)
        matrix |= rows
        if not options.json:
            _print_matrix(path, rows)
            _print_findings(verdict)
            _print_loaded(verdict, loaded.get(path))
            _print_conclusion(verdict, gpus, rocm)
            sys.stdout.flush()
    ok = not errors and all(verdict.ok for verdict in verdicts)
    if options.json:
        extras: dict[str, object] = {}
        if options.matrix:
            extras["matrix"] = matrix
        if options.load:
            extras["loaded"] = loaded
        print_json("check", ok=ok, gpus=list(map(str, gpus)), rocm=rocm, paths=verdicts, errors=errors, **extras)
    if errors or any(finding.kind == "unreadable" for verdict in verdicts for finding in verdict.findings):
        return 2
    return 0 if ok else 1


def _print_matrix(path: str, matrix: dict[str, dict[str, str]]) -> None:
    styles = {"yes": "green", "some": "yellow", "no": "red"}
    rows: list[list[Cell]] = [
        [member_name(path, file), *(Styled(word, styles[word]) for word in row.values())]
        for file, row in matrix.items()
    ]
    if rows:
        report.table([Column("File"), *map(Column, next(iter(matrix.values())))], rows)


def _print_findings(verdict: Verdict) -> None:
    """Findings that share a cure stand together, above it."""
    groups: dict[tuple[str, ...], list[Finding]] = {}
    for finding in verdict.findings:
        groups.setdefault((finding.file, finding.severity, finding.kind, finding.cure), []).append(finding)
    for (file, severity, kind, cure), findings in groups.items():
        for finding in findings[:_SHOWN_OF_A_KIND]:
            name, place = Styled(f"{printable(file)}: ", "bold"), _place(finding, verdict)
            report.line(name, report.severity(severity), place, finding.cause, Styled(f" [{kind}]", "dim"))
        if len(findings) > _SHOWN_OF_A_KIND:
            report.line(f"  and {len(findings) - _SHOWN_OF_A_KIND} more like these, which --json lists")
        report.line(Styled(f"  {cure}", "green"))


def _place(finding: Finding, verdict: Verdict) -> str:
    parts = [some_of(finding.targets, 4)] if finding.targets else []
    is_from_runtime = finding.kind in ("refused", "crashed")
    if finding.bundles and (is_from_runtime or verdict.bundle_count > verdict.file_count):
        noun = "bundles" if len(finding.bundles) > 1 else "bundle"
        parts.append(f"{noun} {some_of(list(map(str, finding.bundles)), 3)}")
    return f"{' in '.join(parts)}: " if parts else ""


def _print_loaded(verdict: Verdict, loaded: "Loaded | None") -> None:
    if loaded and loaded.code_objects:
        names = f"{counted(loaded.kernels, 'kernel')} and {counted(loaded.variables, 'variable')}"
        report.line(
            Styled(f"{printable(verdict.path)}: ", "bold"),
            f"{printable(os.path.basename(loaded.runtime))} loaded {counted(loaded.code_objects, 'code object')}",
            f" with {names}, on pretend {some_of(loaded.gpus, 4)}",
        )


def _print_conclusion(verdict: Verdict, gpus: Sequence[TargetId], rocm: str | None) -> None:
    severities = sorted(finding.severity for finding in verdict.findings)
    counts = [counted(len(list(group)), severity) for severity, group in groupby(severities)]
    name = Styled(f"{printable(verdict.path)}: ", "bold")
    if not verdict.ok:
        report.line(name, Styled("FAILED", "bold red"), f", {', '.join(counts)}")
        return
    if not verdict.bundle_count:
        report.line(name, "no device code")
        return
    asked = (f" on {', '.join(map(str, gpus))}" if gpus else "") + (f" with ROCm {rocm}" if rocm else "")
    seen = [counted(verdict.file_count, "file")] if verdict.file_count > 1 else []
    seen += [counted(verdict.bundle_count, "bundle"), *([some_of(verdict.targets, 3)] if verdict.targets else [])]
    report.line(
        name, Styled("OK", "bold green"), asked, "".join(f", {each}" for each in counts), f" ({'; '.join(seen)})"
    )
