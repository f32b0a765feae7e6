"""Finds and describes what `inspect --kernel` shows."""

from collections.abc import Callable, Iterator

from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.files.device_code import iter_device_code
from hipcc_py.bundler.report.kernel_details import KernelDetails, Match, find_functions, with_listings
from hipcc_py.bundler.report.names import AmbiguousName, not_found
from hipcc_py.bundler.tools.llvm import DisassemblyError, Llvm
from hipcc_py.console import messages
from hipcc_py.toolchain.llvm_tools import installed_llvm

from .kernel_names import readable_candidates

_MOST_PAGES = 4  # overloads and instances of one name; of more, people are shown only the names


def find_details(
    path: str, name: str, is_wanted: Callable[[str], bool], disassemble: bool, is_json: bool
) -> list[KernelDetails]:
    with readable_candidates(is_json):
        matches = find_functions((code for code in iter_device_code(path) if is_wanted(code.target)), name, path)
        names = {demangle(match.mangled) for match in matches}
        if len(names) > _MOST_PAGES and not is_json:
            raise AmbiguousName(path, name, names)
    if not matches:
        raise not_found(path, name)
    with installed_llvm() as llvm:
        return with_listings(matches, llvm) if disassemble else list(_with_counts(matches, llvm))


def _with_counts(matches: list[Match], llvm: Llvm) -> Iterator[KernelDetails]:
    uncounted = set()
    for match in matches:
        details = match.details()
        if match.code.target not in uncounted:
            try:
                details = match.with_instructions(details, llvm, listed=False)
            except DisassemblyError as error:  # the rest of the report needs no LLVM
                messages.warn(f"instructions are not counted: {error}")
                uncounted.add(match.code.target)
        yield details
