"""Examines the device code that a process would have: in its files, and in the folders that its libraries read."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from hipcc_py.bundler.base.binary import map_file
from hipcc_py.bundler.base.demangle import demangle
from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.check.check import Check
from hipcc_py.bundler.check.findings import Finding, Severity
from hipcc_py.bundler.check.requirements import CURE_FOR_TARGET
from hipcc_py.bundler.check.verdict import check_binaries
from hipcc_py.bundler.code_object.code_object import CodeObject
from hipcc_py.bundler.files.containers import binaries
from hipcc_py.bundler.files.locate import open_binary
from hipcc_py.bundler.files.place import payload_kind
from hipcc_py.bundler.gpu.matching import choose, states
from hipcc_py.bundler.gpu.releases import Release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import environment
from hipcc_py.reports.wording import some_of
from hipcc_py.toolchain.layouts import expand

from . import override
from .diagnosis import about_setup
from .loader import Library
from .stack import is_named

# Relative to the library, in the order in which it looks. Debian puts a version in between.
_KERNEL_FOLDERS = (
    "../Tensile/library",
    "../../Tensile/library",
    "{name}/library",
    "{name}/[0-9]*/library",
    "../{name}/library",
    "library",
)


class KernelFolder(NamedTuple):
    """Where rocBLAS or hipBLASLt keeps its matrix kernels."""

    title: str
    library: Library
    variable: str
    path: str | None


def examine_file(path: str, gpus: Sequence[TargetId], runtime: Release | None) -> tuple[list[TargetId], list[Finding]]:
    """The targets of a program or library, and what `check` finds in it."""
    check = Check(open_binary(path), gpus, runtime)
    findings = check.run()
    targets = sorted({target for bundle in check.targets for target in bundle})
    if not gpus:  # code that is too new for the runtime does no harm on a GPU that is not there
        findings = [each for each in findings if not _is_about_a_processor(each)]
    return targets, [override.with_hint(each, gpus, targets) for each in findings]


def _is_about_a_processor(found: Finding) -> bool:
    return found.kind == "too-new" and found.cure == CURE_FOR_TARGET


def kernel_folders(libraries: Iterable[Library]) -> Iterator[KernelFolder]:
    for library in libraries:
        for title in ("rocBLAS", "hipBLASLt"):
            if library.path and is_named(library.name, f"lib{title.lower()}.so"):
                variable = f"{title.upper()}_TENSILE_LIBPATH"
                path = environment.text(variable) or _folder_beside(library.path, title.lower())
                yield KernelFolder(title, library, variable, path)


def _folder_beside(library: str, name: str) -> str | None:
    for parent in (os.path.dirname(library), os.path.dirname(os.path.realpath(library))):
        for pattern in _KERNEL_FOLDERS:
            for found in filter(os.path.isdir, expand(parent, pattern.format(name=name))):
                return found
    return None


def examine_folder(folder: KernelFolder, gpus: Sequence[TargetId], runtime: Release | None) -> Iterator[Finding]:
    # rocBLAS falls back on its own kernels where hipBLASLt has none.
    needer = folder.library.needed_by
    severity: Severity = "warning" if needer and is_named(needer.name, "librocblas.so") else "error"
    cure = f"Install a {folder.title} that is built for this GPU, or set {folder.variable} to a folder of its kernels."
    if folder.path is None:
        assert folder.library.path
        if re.search(folder.variable.encode(), map_file(folder.library.path)) is None:  # it may be built without any
            severity = "warning"
        cause = f"its kernel folder, {folder.title.lower()}/library, is not found beside it"
        yield about_setup(severity, cause, cure)._replace(file=folder.library.path)
    elif not os.path.isdir(folder.path):
        yield about_setup(
            "error", f"{folder.variable}={printable(folder.path)} is not a folder", "Correct or unset it."
        )
    else:
        for found in check_binaries(folder.path, binaries(folder.path), gpus, runtime).findings:
            if found.kind == "no-code-for-gpu":
                yield found._replace(severity=severity, cure=cure)
            elif gpus or not _is_about_a_processor(found):
                yield found


def examine_atomics(path: str, gpu: TargetId, severity: Severity) -> Iterator[Finding]:
    """For a GPU without PCIe atomics, on which the runtime launches no kernel that may call the host."""
    names: list[str] = []
    with suppress(Error):  # `check` reports it
        names += map(demangle, _kernels_that_call_the_host(path, gpu))
    if names:
        listed = some_of(list(dict.fromkeys(names)), 5)
        cause = f"{gpu} has no PCIe atomics, so these kernels, which call the host, cannot launch: {listed}"
        cure = (
            "Compile with -DNDEBUG and -mprintf-kind=buffered, and use no malloc in kernels; "
            "or put the GPU in a slot that is wired to the CPU, and pass atomics through to a virtual machine."
        )
        yield about_setup(severity, cause, cure)._replace(file=path)


def _kernels_that_call_the_host(path: str, gpu: TargetId) -> Iterator[str]:
    for place in open_binary(path).for_gpus([gpu]).places():
        chosen = {choose(place.targets, state) for state in states(gpu)}
        for entry in place.hip_entries():
            if entry.target in chosen and payload_kind(entry.payload) == "code-object":
                for kernel in CodeObject(entry.payload).kernels:
                    if "hidden_hostcall_buffer" in str(kernel.get(".args")):
                        yield kernel[".name"]
