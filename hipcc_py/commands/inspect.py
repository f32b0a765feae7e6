"""Show the targets, sizes and formats of the device code in a file, or its kernels."""

import argparse
from collections.abc import Callable

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.report.summary import FileSummary, summarize
from hipcc_py.console import messages
from hipcc_py.console.errors import StreamError
from hipcc_py.reports import report
from hipcc_py.reports.overview import print_overview
from hipcc_py.reports.selection import ANY_FILE, add_target_option, require_match, target_filter

SORT_KEYS = ("name", "size", "vgprs", "agprs", "sgprs", "spills", "lds", "scratch", "occupancy")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py inspect", description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help=ANY_FILE)
    add("--kernels", action="store_true", help="list each kernel, with its registers, memory and occupancy")
    add("--kernel", metavar="NAME", help="explain the kernel or device function that has NAME in its name")
    add("--disassemble", action="store_true", help="with --kernel: also its instructions, with their source lines")
    add("--hidden-arguments", action="store_true", help="with --kernel: also the arguments that the runtime adds")
    add("--sizes", action="store_true", help="show where the bytes go, by target and kind")
    add("--json", action="store_true", help="write JSON")
    add_target_option(parser)
    add = parser.add_argument_group("choosing kernels", "Each of these implies --kernels.").add_argument
    add("--filter", metavar="PATTERN", help="only names that hold this text, or match this regular expression")
    add("--spills", action="store_true", help="only kernels that spill registers")
    add("--sort", choices=SORT_KEYS, metavar="KEY", help=f"the worst first, by one of: {', '.join(SORT_KEYS)}")
    add("--top", type=_positive, metavar="N", help="only the first N of each target")
    add("--no-source", action="store_true", help="do not look up source lines, which is slow in a large library")
    return parser


def main(arguments: list[str]) -> int:
    options = (usage := parser()).parse_intermixed_args(arguments)
    if options.disassemble and options.kernel is None:
        usage.error("--disassemble needs --kernel NAME; `hipcc-py extract --disassemble` does whole files")
    if options.hidden_arguments and options.kernel is None:
        usage.error("--hidden-arguments needs --kernel NAME")
    options.kernels |= any((options.filter, options.spills, options.sort, options.top, options.no_source))
    is_wanted = target_filter(options.target)
    documents, errors = list[dict[str, object]](), list[str]()
    for number, path in enumerate(options.files):
        try:
            files = summarize(path)
            errors += (f"{printable(file.file)}: {error}" for file in files for error in file.errors)
            require_match([path], options.target, {target.target for file in files for target in file.targets})
            files = [file.only(is_wanted) for file in files]
            if number and not options.json:
                report.line()
            documents += _report(path, files, is_wanted, options)
        except StreamError:
            raise
        except Error as error:
            errors.append(str(error))
    if options.json:
        from hipcc_py.reports.json_report import print_json

        print_json("inspect", files=documents, errors=errors)
    print(end="", flush=True)  # errors come after the report, also where both go to one file
    for text in errors:
        messages.error(text)
    return 2 if errors else 0


def _report(
    path: str, files: list[FileSummary], is_wanted: Callable[[str], bool], options: argparse.Namespace
) -> list[dict[str, object]]:
    """Prints the report on one argument, or with --json returns it."""
    if not (options.json or options.kernels or options.sizes or options.kernel is not None):
        print_overview(path, files)
        return []
    from hipcc_py.reports.contents import read_contents  # start-up is most of a plain overview's time

    contents = read_contents(path, files, is_wanted, options)
    if options.json:
        return contents.documents()
    contents.show(options.hidden_arguments)
    return []


def _positive(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19 and int(text)):
        raise argparse.ArgumentTypeError(f"'{printable(text)}' is not a whole number from 1 up")
    return int(text)
