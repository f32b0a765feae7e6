"""Runs the examinations that a call of `doctor` asks for, and keeps account of what they covered."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, product

from hipcc_py.bundler.base.errors import Error
from hipcc_py.bundler.check.findings import KINDS, Finding, Severity
from hipcc_py.bundler.files.containers import binaries
from hipcc_py.bundler.gpu.releases import Release
from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.cache.own_version import VERSION
from hipcc_py.loading.load_check import LoadCheck
from hipcc_py.loading.pretend_gpu import CannotLoad
from hipcc_py.loading.runtime import Runtime
from hipcc_py.reports.wording import some_of
from hipcc_py.toolchain.discovery import find_toolchain
from hipcc_py.toolchain.installation import Toolchain, device_library_llvm

from . import binding, device_code, diagnosis, machine, override
from .device_code import KernelFolder
from .loader import Library, Loader
from .logs import cure_for
from .small_kernel import build_small_kernel
from .stack import Component, find_stack, load_libraries, open_stack
from .wheels import Environment

Row = tuple[str, str]
_VARIABLES = ("HSA_XNACK", "HSA_OVERRIDE_GFX_VERSION", *machine.HIDING)
_ANY_GPU = TargetId("gfx90a")  # to compile for where there is none


class Examination:
    """Make one, call `installation`, `program` or `environment`, and read the attributes and `findings`."""

    def __init__(self, named_gpus: Sequence[TargetId]) -> None:
        self.sections: dict[str, list[Row]] = {"Toolchain": [("hipcc-py", VERSION)]}
        self.checked: list[str] = []
        """What holds if no finding is an error, each as a clause."""
        self.unchecked: list[str] = []
        """What was left out, and where it is not plain, why."""
        self._findings: list[Finding] = []
        self._toolchain: Toolchain | None = None
        self._no_toolchain = ""
        try:
            self._toolchain = find_toolchain()
        except Error as error:
            self._no_toolchain = f"no toolchain: {error}"
        self._find_gpus(named_gpus)

    def _find_gpus(self, named: Sequence[TargetId]) -> None:
        self._devices: list[machine.Device] = []
        of_driver: list[machine.Device] = []
        if not named:
            of_driver = machine.devices_of_driver()
            devices = machine.devices_of_rocminfo(self._toolchain and self._toolchain.rocm_path) or of_driver
            self._findings += machine.examine_driver(devices)
            self._devices, of_driver = machine.visible(devices), machine.visible(of_driver)
        self._gpus = override.as_seen(named or [each.target for each in self._devices])
        self._without_atomics = override.as_seen([each.target for each in of_driver if not each.has_atomics])
        self._real = [gpu.processor for gpu in named or [each.target for each in of_driver]]
        self._findings += override.examine_override(self._real)
        self.sections["GPUs"] = [("GPU", str(gpu)) for gpu in self._gpus]
        self.sections["GPUs"] += [(name, os.environ[name]) for name in _VARIABLES if name in os.environ]

    @property
    def findings(self) -> list[Finding]:
        """Errors first."""
        found = [override.with_blame(each, self._real) for each in dict.fromkeys(self._findings)]
        return sorted(machine.with_offer_to_hide(found, self._devices), key=lambda each: each.severity)

    def installation(self) -> None:
        stack = self._examine_stack(load_libraries(None, self._toolchain), "error")
        if stack and stack[0].library.path:
            self._bind(stack[0].library.path)
        if any(each.severity == "error" for each in self._findings):
            return  # a build would fail for a reason that is known by now
        with tempfile.TemporaryDirectory(prefix="hipcc-py-doctor-") as folder:
            program, gpus = os.path.join(folder, "small-kernel"), self._gpus or [_ANY_GPU]
            if failure := build_small_kernel(program, gpus):
                self._findings.append(failure)
                return
            self.checked.append("a small kernel compiles and links")
            self._load([each.library for each in stack], [program], gpus, "it")

    def program(self, path: str) -> None:
        """What only a build needs cannot be why a finished program fails, so that gives warnings."""
        loader = load_libraries(path, self._toolchain)
        stack = self._examine_stack(loader, "warning")
        self._bind(path)
        if binding.is_library(path):
            self._findings += binding.examine_stacks([path, *loader.paths])
        rocms_own = {each.library.path for each in stack}
        files = [each for each in dict.fromkeys([path, *loader.paths]) if each not in rocms_own]
        files = [each for each in files if self._examine_file(each, _release_of(stack), is_named=each == path)]
        libraries = [Library(path, path, ""), *loader.loaded.values()]
        folders = self._examine_folders(device_code.kernel_folders(libraries), _release_of(stack))
        self.unchecked += ["the compiler", "libraries that it opens itself"]
        if files or folders:
            self._claim_device_code()
        # Without a GPU every target is tried, which would take long for ROCm's own libraries.
        to_load = [*files, *folders] if self._gpus else [each for each in files if each == path]
        self._load([each.library for each in stack], to_load, self._gpus, "that code" if self._gpus else "its own code")

    def environment(self, path: str) -> None:
        wheels = Environment(path)
        self._examine_settings("warning")
        self.sections["HIP runtimes"] = [
            (wheel, found or f"{name} is not found")
            for wheel, needs in wheels.runtimes.items()
            for name, found in needs.items()
        ]
        self._findings += wheels.examine_runtimes()
        self._findings += wheels.examine_libraries()
        self._findings += wheels.examine_device_code(self._gpus)
        self.unchecked += ["the compiler", "what Python code does on import", *wheels.unbound]
        if wheels.runtimes:
            self.checked.append("the wheels find a HIP runtime")
        if wheels.runtimes and not wheels.unbound:
            self.checked.append("their symbols bind")
        folders = self._examine_folders(wheels.folders_elsewhere(), None)
        if wheels.has_device_code:
            self._claim_device_code()
        else:
            self.checked.append("the wheels hold no device code")
        for gpu, file in product(self._without_atomics, wheels.files):
            self._findings += device_code.examine_atomics(file, gpu, "warning")
        if self._gpus and (wheels.has_device_code or folders):
            stack = wheels.stack() or open_stack(load_libraries(None, self._toolchain))
            self._load(stack, [*wheels.files, *folders], self._gpus, "that code")
        self._findings = list(map(wheels.with_wheel, self._findings))

    def _examine_stack(self, loader: Loader, for_builds: Severity) -> list[Component]:
        stack = find_stack(loader)
        self.sections["Libraries"] = list(map(_component_row, stack))
        self._findings += diagnosis.examine_libraries(list(loader.loaded.values()))
        self._findings += diagnosis.examine_stack(stack, self._gpus)
        self.checked.append("the libraries are found")
        self._examine_settings(for_builds)
        if self._toolchain:
            self.sections["Toolchain"] += _toolchain_rows(self._toolchain)
            self._findings += diagnosis.examine_toolchain(self._toolchain, _release_of(stack), self._gpus, for_builds)
        return stack

    def _examine_settings(self, severity: Severity) -> None:
        if self._toolchain:
            self._findings += diagnosis.examine_settings(self._toolchain, severity)
        else:
            self._findings.append(diagnosis.about_setup(severity, self._no_toolchain, ""))

    def _bind(self, path: str) -> None:
        try:
            self._findings += binding.examine_symbols(path)
            self.checked.append("their symbols bind")
        except binding.NotBound as reason:
            self.unchecked.append(f"the symbols ({reason})")

    def _examine_file(self, path: str, runtime: Release | None, is_named: bool) -> bool:
        """Returns whether it holds device code."""
        targets, found = device_code.examine_file(path, self._gpus, runtime)
        self._findings += found
        for gpu in self._without_atomics:  # of a library's many kernels, the program may launch none of these
            self._findings += device_code.examine_atomics(path, gpu, "error" if is_named else "warning")
        if targets or is_named:
            row = os.path.basename(path), some_of(list(map(str, targets)), 8) or "no device code"
            self.sections.setdefault("Device code", []).append(row)
        return bool(targets)

    def _examine_folders(self, folders: Iterable[KernelFolder], runtime: Release | None) -> list[str]:
        """Returns the paths of those that exist."""
        paths = []
        for folder in folders:
            self._findings += device_code.examine_folder(folder, self._gpus, runtime)
            if folder.path and os.path.isdir(folder.path):
                self.sections.setdefault("Device code", []).append((f"{folder.title}'s kernels", folder.path))
                paths.append(folder.path)
        return paths

    def _claim_device_code(self) -> None:
        has_gaps = any(each.kind in ("no-code-for-gpu", "mode-dependent") for each in self._findings)  # as warnings
        if self._gpus and not has_gaps:
            self.checked.append(f"the device code serves {some_of(list(map(str, self._gpus)), 4)}")
        else:
            self.checked.append("the device code is well-formed")

    def _load(self, stack: Sequence[Library], paths: Sequence[str], gpus: Sequence[TargetId], what: str) -> None:
        """Have the very libraries that the process would have load these files and folders."""
        if not paths:
            return
        libraries = [each.path for each in reversed(stack) if each.path]
        if not stack or len(libraries) < len(stack):
            self.unchecked.append("whether the runtime loads the code (none is found)")
            return
        try:
            with Runtime(libraries) as runtime:
                check = LoadCheck(runtime, gpus)
                found = check.run(chain.from_iterable(map(binaries, paths)), known=())
        except CannotLoad as error:
            self._findings.append(diagnosis.about_setup("warning", error.cause, error.cure))
            self.unchecked.append("whether the runtime loads the code")
            return
        self._findings += _for_doctor(found)
        if any(each.kind == "not-loaded" and each.severity == "error" for each in found):
            self.unchecked.append("whether the runtime loads all of the code")
        elif check.loaded.code_objects:
            self.checked.append(f"the runtime loads {what} on a pretend GPU")


def _for_doctor(from_runtime: Sequence[Finding]) -> Iterator[Finding]:
    for found in from_runtime:
        if found.kind == "not-loaded":
            if found.severity == "error":  # that the runtime could not be asked is no fault of the user's
                yield diagnosis.about_setup("warning", found.cause, "")
        elif found.cure == KINDS["refused"].cure:  # which is to run `doctor`
            yield found._replace(cure=cure_for(found.cause) or "Build it again with the compiler of this ROCm.")
        else:
            yield found


def _release_of(stack: Sequence[Component]) -> Release | None:
    return stack[0].releases[0] if stack and stack[0].releases else None


def _toolchain_rows(toolchain: Toolchain) -> Iterator[Row]:
    yield "clang", f"{toolchain.clang_major or 'unknown version'}, {toolchain.clang}"
    yield "HIP headers", f"{toolchain.version}, {toolchain.hip_path}"
    if toolchain.device_libraries:
        llvm = device_library_llvm(toolchain.device_libraries)
        yield "device libraries", f"LLVM {llvm or 'of unknown version'}, {', '.join(toolchain.device_libraries)}"


def _component_row(component: Component) -> Row:
    library = component.library
    if library.path is None:
        return component.title, f"{library.name} is not found"
    version = f"{component.version or 'unknown version'} ({component.release_text})"
    return component.title, f"{version}, {library.path}, by {library.found_by}"
