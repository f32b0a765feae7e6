"""Find why a HIP program does not start: the toolchain, the GPUs, the libraries that it would load, and their code.

Exits with 0 if it finds no problem, 1 if it finds one, and 2 for a bad call or an unreadable file.
"""

import argparse
import os
import shutil
from collections.abc import Sequence

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.check.findings import Finding
from hipcc_py.doctor.examination import Examination
from hipcc_py.doctor.logs import explain_log
from hipcc_py.reports import report
from hipcc_py.reports.cells import Column, Styled
from hipcc_py.reports.selection import add_gpu_options, named_gpus
from hipcc_py.reports.wording import counted

_MAX_SHOWN = 40


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py doctor", description=__doc__)
    parser.add_argument(
        "program", nargs="?", metavar="PROGRAM", help="a program or shared library; it is read, and never run"
    )
    parser.add_argument("--python", metavar="ENV", help="examine the wheels of a virtual environment; none is imported")
    parser.add_argument("--log", metavar="FILE", help="explain the runtime's messages in a log; - is stdin")
    add_gpu_options(parser, "a GPU to assume in place of this machine's")
    return parser


def main(arguments: list[str]) -> int:
    options = (usage := parser()).parse_args(arguments)
    if sum(each is not None for each in (options.program, options.python, options.log)) > 1:
        usage.error("give one of PROGRAM, --python and --log")
    if options.log is not None:
        return _explain_log(options.log)
    examination = Examination(named_gpus(options))
    if options.python is not None:
        examination.environment(options.python)
    elif options.program is not None:
        examination.program(_located(options.program))
    else:
        examination.installation()
    for title, rows in examination.sections.items():
        report.line(Styled(title, "bold"))
        cells = [[printable(name), printable(value)] for name, value in rows]
        report.table([Column(""), Column("", wraps=True)], cells or [["none found", ""]])
    report.line()
    if _print_findings(examination.findings):
        return 1
    report.line(f"Not checked: {_listed([*examination.unchecked, 'the driver', 'kernels as they run'])}.")
    report.line("  If HIP still fails, run with AMD_LOG_LEVEL=1, and give the output to `hipcc-py doctor --log`.")
    report.line(Styled("No problem was found", "bold green"), f": {_listed(examination.checked)}.")
    return 0


def _explain_log(path: str) -> int:
    if _print_findings(list(explain_log(path))):
        return 1
    report.line("The log holds no message that hipcc-py knows. Most are printed only with AMD_LOG_LEVEL=1.")
    return 0


def _located(program: str) -> str:
    return os.path.abspath(program if os.path.exists(program) else shutil.which(program) or program)


def _print_findings(findings: Sequence[Finding]) -> int:
    """Returns the number of errors."""
    for each in findings[:_MAX_SHOWN]:
        report.line(report.severity(each.severity), each.with_place if each.file else each.cause)
        if each.cure:
            report.line(Styled(f"  {each.cure}", "green"))
    if len(findings) > _MAX_SHOWN:
        report.line(f"and {len(findings) - _MAX_SHOWN} more, which `hipcc-py check` lists")
    if errors := sum(each.severity == "error" for each in findings):
        report.line(Styled(f"Found {counted(errors, 'problem')}.", "bold red"))
    return errors


def _listed(parts: Sequence[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)}, and {last}" if others else last
