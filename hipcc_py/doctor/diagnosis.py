"""Finds what is wrong with the libraries and the toolchain of an installation."""

import os
from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.errors import printable
from hipcc_py.bundler.check.findings import Finding, Severity
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.releases import Release, format_release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import environment
from hipcc_py.toolchain.discovery import missing_device_libraries, missing_runtime
from hipcc_py.toolchain.installation import Toolchain, device_library_llvm
from hipcc_py.toolchain.layouts import is_system_folder

from .loader import RUNTIME, Library
from .stack import COMGR, Component, is_named

# The first ROCm that anyone built with each LLVM. Older runtimes may not know what its device libraries expect.
_LLVM_SINCE: dict[int, Release] = {16: (5, 4), 17: (5, 5), 18: (6, 0), 19: (6, 1), 20: (6, 3)}
_ONE_RELEASE = "Install all of ROCm from one release, remove the others, and check LD_LIBRARY_PATH."


def about_setup(severity: Severity, cause: str, cure: str) -> Finding:
    return Finding("", severity, "setup", cause, cure)


def examine_libraries(libraries: Sequence[Library]) -> Iterator[Finding]:
    for library in libraries:
        if library.path is None:
            needer = ""
            if library.needed_by:
                needer = f", which {printable(os.path.basename(library.needed_by.name))} needs,"
            cure = "Install it, or add its folder to LD_LIBRARY_PATH. Another major version will not do."
            yield about_setup("error", f"{printable(library.name)}{needer} is not found", cure)
    if len(runtimes := [each for each in libraries if each.path and each.name.startswith(f"{RUNTIME}.")]) > 1:
        users = (f"{each.name} for {os.path.basename((each.needed_by or each).name)}" for each in runtimes)
        cause = f"two HIP runtimes would be loaded: {printable(' and '.join(users))}"
        yield about_setup("error", cause, "Use libraries that are all built for one major version of ROCm.")
    yield from examine_comgrs([each.path for each in libraries if each.path and is_named(each.name, COMGR)], "error")


def examine_comgrs(paths: Sequence[str], severity: Severity) -> Iterator[Finding]:
    """Each copy registers LLVM's options, and LLVM aborts when that happens twice in a process."""
    if len(copies := dict.fromkeys(map(os.path.realpath, paths))) > 1:
        cause = f"a second COMGR would be loaded, which can abort the process: {printable(' and '.join(copies))}"
        yield about_setup(severity, cause, "Keep one: take the other ROCm out of LD_LIBRARY_PATH, or uninstall it.")


def examine_stack(stack: Sequence[Component], gpus: Sequence[TargetId]) -> Iterator[Finding]:
    for each in stack:
        if each.failure:
            yield about_setup("error", f"{each.title} cannot be used: {printable(each.failure)}", _ONE_RELEASE)
    spans = [each.releases for each in stack if each.releases]
    if spans and max(first for first, _ in spans) > min(last for _, last in spans) and not _is_packaged_mixture(stack):
        parts = "; ".join(f"{each.title} is of {each.release_text}" for each in stack if each.releases)
        yield about_setup("error", f"the libraries are not of one release: {parts}", _ONE_RELEASE)
    for processor in dict.fromkeys(gpu.processor for gpu in gpus):
        if ignorant := [each for each in stack if not _knows(each, processor)]:
            *others, last = (f"{each.title} {each.version}".rstrip() for each in ignorant)
            who = f"{', '.join(others)} and {last} do" if others else f"{last} does"
            since = PROCESSORS[processor].since if processor in PROCESSORS else None
            is_news = since and all(each.releases and each.releases[0] < since for each in ignorant)
            cure = f"Install ROCm {format_release(since)} or later." if since and is_news else "Install a newer ROCm."
            yield about_setup("error", f"{who} not know {processor}", cure)


def _is_packaged_mixture(stack: Sequence[Component]) -> bool:
    """A distribution may put newer libraries beneath an older runtime, as Debian 13 does."""
    runtime, *others = stack
    folders = (os.path.dirname(each.library.path or "") for each in stack)
    is_older = (each.releases and runtime.releases and each.releases[1] < runtime.releases[0] for each in others)
    return all(map(is_system_folder, folders)) and not any(is_older)


def _knows(component: Component, processor: str) -> bool:
    if component.processors:
        return processor in component.processors
    return not (component.releases and processor in PROCESSORS and PROCESSORS[processor].since > component.releases[1])


def examine_settings(toolchain: Toolchain, severity: Severity) -> Iterator[Finding]:
    """A build passes over a wrong one for as long as it does not need that part."""
    if toolchain.wrong_runtime:
        yield about_setup(severity, str(missing_runtime(toolchain)), "")
    if toolchain.wrong_device_libraries:
        yield about_setup(severity, str(missing_device_libraries(toolchain)), "")
    elif (named := environment.text("DEVICE_LIB_PATH")) and named != os.pathsep.join(toolchain.device_libraries):
        cause = f"DEVICE_LIB_PATH={printable(named)} is not where the device libraries are taken from"
        yield about_setup("warning", cause, "Correct or unset it.")


def examine_toolchain(
    toolchain: Toolchain, runtime: Release | None, gpus: Sequence[TargetId], severity: Severity
) -> Iterator[Finding]:
    """`severity` is for what breaks a build, which matters less once there is a program."""
    headers, llvm = toolchain.version.release, device_library_llvm(toolchain.device_libraries)
    if runtime and headers != runtime:
        cause = f"the headers are of HIP {format_release(headers)}, but the runtime is {format_release(runtime)}"
        # A runtime keeps the entry points of older headers, but cannot have those of newer ones.
        yield about_setup(severity if headers > runtime else "warning", cause, _ONE_RELEASE)
    if not toolchain.device_libraries:
        yield about_setup(severity, "the device libraries are not found", "Install them, or set HIP_DEVICE_LIB_PATH.")
        return
    if llvm and toolchain.clang_major and llvm > toolchain.clang_major:
        cause = f"the device libraries are from LLVM {llvm}, which clang {toolchain.clang_major} cannot read"
        yield about_setup(severity, cause, "Set HIP_CLANG_PATH and HIP_DEVICE_LIB_PATH to parts of one release.")
    if llvm and runtime and runtime < _LLVM_SINCE.get(min(llvm, max(_LLVM_SINCE)), runtime):
        cause = f"the device libraries, from LLVM {llvm}, are of a later release than runtime {format_release(runtime)}"
        yield about_setup("warning", cause, _ONE_RELEASE)
    for processor in dict.fromkeys(gpu.processor for gpu in gpus):
        name = f"oclc_isa_version_{processor.removeprefix('gfx')}.bc"
        if not any(os.path.exists(os.path.join(folder, name)) for folder in toolchain.device_libraries):
            cause = f"the device libraries do not know {processor}, so nothing can be compiled for it"
            yield about_setup(severity, cause, "Install a newer ROCm.")
