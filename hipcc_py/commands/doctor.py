"""Find why a HIP program fails in its first call: the toolchain, the GPUs, and the libraries that it would load.

Exits with 0 if the files are sound, 1 if they are not, and 2 for a bad call or an unreadable file.
"""

import argparse
import os
import shutil
from collections.abc import Iterator, Sequence

from hipcc_py.bundler.base.errors import Error, printable
from hipcc_py.bundler.check.findings import Finding, Severity
from hipcc_py.bundler.gpu.releases import Release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.console import environment
from hipcc_py.doctor import diagnosis, override
from hipcc_py.doctor.loader import Loader
from hipcc_py.doctor.logs import explain_log
from hipcc_py.doctor.machine import machine_gpus
from hipcc_py.doctor.stack import Component, find_stack, load_libraries
from hipcc_py.doctor.wheels import Environment
from hipcc_py.reports import report
from hipcc_py.reports.cells import Column, Styled
from hipcc_py.reports.selection import add_gpu_options, named_gpus
from hipcc_py.reports.wording import counted, some_of
from hipcc_py.toolchain.discovery import find_toolchain
from hipcc_py.toolchain.gpus import processors_in_topology
from hipcc_py.toolchain.installation import Toolchain, device_library_llvm

_VARIABLES = ("HSA_XNACK", "HSA_OVERRIDE_GFX_VERSION", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
_MAX_SHOWN = 40

Row = tuple[str, str]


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
    program = options.program and _located(options.program)
    # What only a build needs cannot be why a finished program fails.
    for_builds: Severity = "warning" if program or options.python else "error"
    findings: list[Finding] = []
    try:
        toolchain = find_toolchain()
    except Error as error:
        toolchain = None
        findings.append(diagnosis.about_setup(for_builds, f"no toolchain: {error}", ""))
    gpus = named_gpus(options)
    real = [gpu.processor for gpu in gpus] or processors_in_topology()
    if not gpus:
        gpus = machine_gpus(toolchain.rocm_path if toolchain else None)
        findings += diagnosis.examine_driver(gpus)
    gpus = override.as_seen(gpus)
    findings += override.examine_override(real)
    if options.python is not None:
        findings += _examine_environment(options.python, gpus)
    else:
        findings += _examine_installation(program, toolchain, gpus, for_builds)
    return _conclude([override.with_blame(each, real) for each in findings], gpus)


def _explain_log(path: str) -> int:
    if findings := list(explain_log(path)):
        return _conclude(findings, [])
    report.line("The log holds no message that hipcc-py knows. Most are printed only with AMD_LOG_LEVEL=1.")
    return 0


def _examine_environment(path: str, gpus: Sequence[TargetId]) -> list[Finding]:
    wheels = Environment(path)
    _print_section("GPUs", _gpu_rows(gpus))
    uses = ((wheel, name, found) for wheel, needs in wheels.runtimes.items() for name, found in needs.items())
    _print_section("HIP runtimes", [(printable(wheel), found or f"{name} is not found") for wheel, name, found in uses])
    return [*wheels.examine_runtimes(), *wheels.examine_device_code(gpus)]


def _examine_installation(
    program: str | None, toolchain: Toolchain | None, gpus: Sequence[TargetId], for_builds: Severity
) -> list[Finding]:
    loader = load_libraries(program, toolchain)
    stack = find_stack(loader)
    runtime = stack[0].releases[0] if stack and stack[0].releases else None

    _print_section("Toolchain", _toolchain_rows(toolchain))
    _print_section("GPUs", _gpu_rows(gpus))
    _print_section("Libraries", map(_component_row, stack))
    findings = list(diagnosis.examine_libraries(list(loader.loaded.values())))
    findings += diagnosis.examine_stack(stack, gpus)
    if toolchain:
        findings += diagnosis.examine_toolchain(toolchain, runtime, gpus, for_builds)
    if program:
        findings += _examine_device_code(program, loader, stack, gpus, runtime)
    return findings


def _located(program: str) -> str:
    return os.path.abspath(program if os.path.exists(program) else shutil.which(program) or program)


def _examine_device_code(
    program: str, loader: Loader, stack: Sequence[Component], gpus: Sequence[TargetId], runtime: Release | None
) -> list[Finding]:
    own = {component.library.path for component in stack}
    rows, findings = [], []
    for path in dict.fromkeys([program, *(each.path for each in loader.loaded.values() if each.path)]):
        targets, found = ([], []) if path in own else diagnosis.examine_file(path, gpus, runtime)
        findings += found
        if targets or path == program:
            rows.append((printable(os.path.basename(path)), some_of(list(map(str, targets)), 8) or "no device code"))
    _print_section("Device code", rows)
    return findings


def _toolchain_rows(toolchain: Toolchain | None) -> Iterator[Row]:
    if toolchain:
        yield "clang", f"{toolchain.clang_major or 'unknown version'}, {toolchain.clang}"
        yield "HIP headers", f"{toolchain.version}, {toolchain.hip_path}"
        if toolchain.device_libraries:
            llvm = device_library_llvm(toolchain.device_libraries)
            yield "device libraries", f"LLVM {llvm or 'of unknown version'}, {', '.join(toolchain.device_libraries)}"


def _gpu_rows(gpus: Sequence[TargetId]) -> Iterator[Row]:
    yield from (("GPU", str(gpu)) for gpu in dict.fromkeys(gpus))
    yield from ((name, value) for name in _VARIABLES if (value := environment.text(name)))


def _component_row(component: Component) -> Row:
    library = component.library
    if library.path is None:
        return component.title, f"{library.name} is not found"
    version = f"{component.version or 'unknown version'} ({component.release_text})"
    return component.title, f"{version}, {library.path}, by {library.found_by}"


def _print_section(title: str, rows: Iterator[Row] | Sequence[Row]) -> None:
    report.line(Styled(title, "bold"))
    cells = [[name, printable(value)] for name, value in rows]
    report.table([Column(""), Column("", wraps=True)], cells or [["none found", ""]])


def _conclude(findings: list[Finding], gpus: Sequence[TargetId]) -> int:
    report.line()
    findings = sorted(dict.fromkeys(findings), key=lambda each: each.severity)
    for each in findings[:_MAX_SHOWN]:
        report.line(report.severity(each.severity), each.with_place if each.file else each.cause)
        if each.cure:
            report.line(Styled(f"  {each.cure}", "green"))
    if len(findings) > _MAX_SHOWN:
        report.line(f"and {len(findings) - _MAX_SHOWN} more, which `hipcc-py check` lists")
    if errors := sum(each.severity == "error" for each in findings):
        report.line(Styled(f"Found {counted(errors, 'problem')}.", "bold red"))
        return 1
    sound = "The files are sound" + ("" if gpus else ", as far as can be told without a GPU")
    report.line(Styled(f"{sound}.", "bold green"), " If HIP still fails, the fault lies in the driver or runtime:")
    report.line("  run with AMD_LOG_LEVEL=3, and look for amdgpu and kfd in dmesg.")
    return 0
