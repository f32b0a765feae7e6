"""Gathers what `inspect` was asked for beyond the overview: sizes, a list of kernels, or one kernel."""

import argparse
from collections.abc import Callable, Iterable
from typing import NamedTuple

from hipcc_py.bundler.report.kernel_details import KernelDetails
from hipcc_py.bundler.report.kernels import Kernel
from hipcc_py.bundler.report.sizes import Sizes, list_sizes
from hipcc_py.bundler.report.summary import FileSummary

from .kernel_list import Query, find_kernels
from .kernel_page import print_kernel
from .kernel_search import find_details
from .kernel_table import print_kernels
from .overview import print_overview
from .size_table import print_sizes


class Contents(NamedTuple):
    """A list is None if it was not asked for."""

    path: str
    files: list[FileSummary]
    kernels: list[Kernel] | None
    sizes: list[Sizes] | None
    details: list[KernelDetails] | None

    def show(self, hidden_arguments: bool) -> None:
        if self.sizes:
            print_sizes(self.path, self.sizes)
        for details in self.details or ():
            print_kernel(details, hidden_arguments)
        if self.kernels is not None and any(file.targets for file in self.files):
            print_kernels(self.path, self.files, self.kernels)
        elif self.kernels is not None or not (self.sizes or self.details):
            print_overview(self.path, self.files)

    def documents(self) -> list[dict[str, object]]:
        """For JSON: each file's summary, with its share of the lists."""
        documents = [file._asdict() for file in self.files]

        def add(key: str, records: Iterable[tuple[str, object]]) -> None:
            by_file: dict[str, list[object]] = {}
            for file, record in records:
                by_file.setdefault(file, []).append(record)
            for document in documents:
                document[key] = by_file.pop(document["file"], [])

        if self.kernels is not None:
            add("kernels", ((each.file, each) for each in self.kernels))
        if self.sizes is not None:
            add("sizes", ((each.file, each) for each in self.sizes))
        if self.details is not None:
            add("kernel_details", ((each.kernel.file, each) for each in self.details))
        return documents


def read_contents(
    path: str, files: list[FileSummary], is_wanted: Callable[[str], bool], options: argparse.Namespace
) -> Contents:
    kernels = sizes = details = None
    if options.kernels:
        query = Query(options.filter, options.spills, options.sort or "name", options.top, not options.no_source)
        kernels = find_kernels(path, is_wanted, query)
    if options.sizes:
        sizes = [each for each in list_sizes(path) if is_wanted(each.target)]
    if options.kernel is not None:
        details = find_details(path, options.kernel, is_wanted, options.disassemble, options.json)
    return Contents(path, files, kernels, sizes, details)
