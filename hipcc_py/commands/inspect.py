"""Show the targets, sizes and formats of the device code in a file, or its kernels."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.report.kernel_details import KernelDetails, find_kernel
from hipcc_py.bundler.report.kernels import Kernel
from hipcc_py.bundler.report.sizes import Sizes, list_sizes
from hipcc_py.bundler.report.summary import FileSummary, summarize
from hipcc_py.console import messages
from hipcc_py.reports import report
from hipcc_py.reports.disassembly import kernel_instructions
from hipcc_py.reports.json_report import print_json
from hipcc_py.reports.kernel_list import Query, find_kernels
from hipcc_py.reports.kernel_page import print_kernel
from hipcc_py.reports.kernel_table import print_kernels
from hipcc_py.reports.overview import print_overview
from hipcc_py.reports.selection import ANY_FILE, add_target_option, require_match, target_filter
from hipcc_py.reports.size_table import print_sizes

SORT_KEYS = ("name", "size", "vgprs", "agprs", "sgprs", "spills", "lds", "scratch", "occupancy")


def parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="hipcc-py inspect", description=__doc__)
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help=ANY_FILE)
    add("--kernels", action="store_true", help="list each kernel, with its registers, memory and occupancy")
    add("--kernel", metavar="NAME", help="show one kernel: its arguments, and what limits its occupancy")
    add("--disassemble", action="store_true", help="with --kernel: also its instructions, with their source lines")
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
    options.kernels |= any((options.filter, options.spills, options.sort, options.top, options.no_source))
    is_wanted = target_filter(options.target)
    documents, errors = [], list[str]()
    for number, path in enumerate(options.files):
        try:
            files = summarize(path)
            errors += (f"{printable(file.file)}: {error}" for file in files for error in file.errors)
            require_match([path], options.target, {target.target for file in files for target in file.targets})
            files = [file.only(is_wanted) for file in files]
            kernels = _find_kernels(path, is_wanted, options) if options.kernels else None
            sizes = [each for each in list_sizes(path) if is_wanted(each.target)] if options.sizes else None
            pages = None if options.kernel is None else _find_pages(path, is_wanted, options)
        except Error as error:
            errors.append(str(error))
            continue
        if options.json:
            details = [{**each._asdict(), "instructions": text} for each, text in pages] if pages else None
            documents += _documents(files, kernels, sizes, details)
            continue
        if number:
            report.line()
        if sizes:
            print_sizes(path, sizes)
        for page in pages or ():
            print_kernel(*page)
        if kernels is not None or not (sizes or pages):
            _print(path, files, kernels)
    if options.json:
        print_json("inspect", files=documents, errors=errors)
    print(end="", flush=True)  # errors come after the report, also where both go to one file
    for text in errors:
        messages.error(text)
    return 2 if errors else 0


def _find_kernels(path: str, is_wanted: Callable[[str], bool], options: argparse.Namespace) -> list[Kernel]:
    query = Query(options.filter, options.spills, options.sort or "name", options.top, not options.no_source)
    return find_kernels(path, is_wanted, query)


def _find_pages(
    path: str, is_wanted: Callable[[str], bool], options: argparse.Namespace
) -> list[tuple[KernelDetails, list[str]]]:
    pages = [
        (details, kernel_instructions(code, details.kernel.mangled) if options.disassemble else [])
        for code, details in find_kernel(path, options.kernel)
        if is_wanted(code.target)
    ]
    if not pages:
        raise Error(f"{printable(path)}: no kernel is called {printable(options.kernel)}; --kernels lists them")
    return pages


def _print(path: str, files: list[FileSummary], kernels: list[Kernel] | None) -> None:
    if kernels is None or not any(file.targets for file in files):
        print_overview(path, files)
    else:
        print_kernels(path, files, kernels)


def _documents(
    files: list[FileSummary],
    kernels: list[Kernel] | None,
    sizes: list[Sizes] | None,
    details: list[dict[str, Any]] | None,
) -> list[dict[str, object]]:
    """Each file's summary, with those of the lists that were asked for."""
    documents = [file._asdict() for file in files]
    lists: dict[str, Sequence[Any] | None] = {"kernels": kernels, "sizes": sizes, "kernel_details": details}
    for key, records in ((key, records) for key, records in lists.items() if records is not None):
        by_file: dict[str, list[object]] = {}
        for record in records:
            by_file.setdefault((record["kernel"] if records is details else record).file, []).append(record)
        for document in documents:
            document[key] = by_file.pop(document["file"], [])
    return documents


def _positive(text: str) -> int:
    if not (text.isdecimal() and len(text) < 19 and int(text)):
        raise argparse.ArgumentTypeError(f"'{printable(text)}' is not a whole number from 1 up")
    return int(text)
