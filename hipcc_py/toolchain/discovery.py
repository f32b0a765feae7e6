"""Finds the toolchain: by hipcc's flags and variables, and then in each distribution's layout."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, filterfalse

from hipcc_py.bundler.base.errors import printable
from hipcc_py.console import environment
from hipcc_py.console.errors import ToolchainError

from . import layouts
from .installation import HipVersion, Toolchain, device_library_llvm, read_version
from .prefix_marker import is_prefix
from .variables import Setting, remembered_by_prefix, require_amd_platform, unless_prefix, variable

_DEVICE_LIB_PATH_UNTIL = (7, 0)  # the first HIP whose hipcc may ignore that variable
_NO_DEVICE_LIBRARIES, _NO_RUNTIME = "holds no device libraries (ocml.bc)", "holds no libamdhip64.so"


def find_toolchain(
    hip_path: str | None = None, rocm_path: str | None = None, system_root: str = "/", follow_prefix: bool = True
) -> Toolchain:
    """The toolchain to use. The first two arguments are the flags of the same names, which outrank variables.

    A prefix is never taken for ROCm. Naming one names the toolchain that it remembers, or without `follow_prefix` none.
    """
    require_amd_platform()
    hip = Setting("--hip-path", hip_path) if hip_path else None
    rocm = Setting("--rocm-path", rocm_path) if rocm_path else variable("ROCM_PATH")
    if not (hip or (rocm_path and _hip_in(rocm_path))):
        hip = variable("HIP_PATH") or _rocclr_home()
    remembered = remembered_by_prefix(hip, rocm) if follow_prefix else {}
    hip, rocm = unless_prefix(hip, remembered.get("HIP_PATH")), unless_prefix(rocm, remembered.get("ROCM_PATH"))
    hip_root = _find_hip(hip or rocm or remembered.get("HIP_PATH"), system_root)
    if remembered and os.path.realpath(hip_root) != os.path.realpath(remembered["HIP_PATH"].value):
        remembered = {}  # the user named another HIP, which the prefix's clang and runtime may not fit
    rocm = rocm or remembered.get("ROCM_PATH")
    if rocm and not os.path.isdir(rocm.value):
        raise rocm.wrong("is not a folder")

    version = read_version(hip_root)
    if version is None:
        cure = "reinstall HIP's headers, or set HIP_PATH to another installation"
        raise ToolchainError(f"{printable(hip_root)} has no readable include/hip/hip_version.h; {cure}")
    # Before 5.2, AMD kept HIP in a folder of its own inside ROCm.
    rocm_root = os.path.abspath(rocm.value) if rocm else re.sub(r"(?<=.)/hip$", "", hip_root)
    roots = list(dict.fromkeys([rocm_root, hip_root]))
    libraries, wrong_libraries = _find_device_libraries(roots, version, remembered.get("HIP_DEVICE_LIB_PATH"))
    clang = _find_clang(roots, libraries, remembered.get("HIP_CLANG_PATH"))
    runtime, wrong_runtime = _find_runtime(roots, remembered.get("HIP_LIB_PATH"))
    hsa = environment.text("HSA_PATH")
    return Toolchain(hip_root, rocm_root, version, clang, libraries, runtime, hsa, wrong_libraries, wrong_runtime)


def find_headers(system_root: str = "/") -> str:
    """The root of HIP's headers, which is all that NVIDIA's platform needs of ROCm."""
    hip, rocm = variable("HIP_PATH"), variable("ROCM_PATH")
    remembered = remembered_by_prefix(hip, rocm)
    hip, rocm = unless_prefix(hip, remembered.get("HIP_PATH")), unless_prefix(rocm, remembered.get("ROCM_PATH"))
    if hip:
        return hip.value
    return (rocm and _hip_in(rocm.value)) or _find_hip(remembered.get("HIP_PATH"), system_root)


def toolchain_around(clang: str, hip_path: str | None, rocm_path: str | None) -> Toolchain:
    """For a clang that finds ROCm by itself. The other parts are our guess, which decides no flag."""
    try:
        return find_toolchain(hip_path, rocm_path)._replace(clang=clang)
    except ToolchainError:
        return Toolchain(os.devnull, os.devnull, HipVersion(0, 0, 0, ""), clang, (), None, None)


def missing_device_libraries(toolchain: Toolchain) -> ToolchainError:
    if toolchain.wrong_device_libraries:
        return toolchain.wrong_device_libraries.wrong(_NO_DEVICE_LIBRARIES)
    looked = _places([toolchain.rocm_path, toolchain.hip_path], layouts.DEVICE_LIBRARY_FOLDERS)
    return _not_found("ROCm's device libraries (ocml.bc)", looked, "Install them, or set HIP_DEVICE_LIB_PATH.")


def missing_runtime(toolchain: Toolchain) -> ToolchainError:
    if toolchain.wrong_runtime:
        return toolchain.wrong_runtime.wrong(_NO_RUNTIME)
    looked = _places([toolchain.hip_path, toolchain.rocm_path], layouts.RUNTIME_FOLDERS)
    return _not_found("the HIP runtime (libamdhip64.so)", looked, "Install it, or set HIP_LIB_PATH to its folder.")


def _rocclr_home() -> Setting | None:
    """Old module files still set it, to folders that are long gone."""
    setting = variable("HIP_ROCCLR_HOME")
    return setting if setting and (is_prefix(setting.value) or _hip_in(setting.value)) else None


def _find_hip(setting: Setting | None, system_root: str) -> str:
    if setting:
        if found := _hip_in(setting.value):
            return found
        raise setting.wrong("holds no HIP headers (include/hip/hip_runtime.h)")
    looked = []
    for root in filterfalse(is_prefix, _likely_roots(system_root)):
        if found := _hip_in(root):
            return found
        looked.append(root)
    cure = "Install ROCm (on Debian: apt install hipcc), or set ROCM_PATH or HIP_PATH to the folder that holds them."
    raise _not_found("HIP's headers (include/hip/hip_runtime.h)", looked, cure)


def _likely_roots(system_root: str) -> Iterator[str]:
    for active in filter(None, map(environment.text, ("VIRTUAL_ENV", "CONDA_PREFIX"))):
        yield from _existing([active], layouts.PIP_ROOTS)
    if conda := environment.text("CONDA_PREFIX"):
        yield conda
    for folder in os.get_exec_path():
        for tool in ("hipcc", "hipconfig"):
            if os.path.isfile(path := os.path.join(folder, tool)):
                yield os.path.dirname(os.path.dirname(os.path.realpath(path)))
                yield (view := os.path.dirname(os.path.abspath(folder)))  # Spack's, which links to each package
                yield from _existing([view], layouts.PIP_ROOTS)  # pip's scripts do not link to what they run
    yield from _existing([sys.prefix], layouts.PIP_ROOTS)
    for pattern in layouts.STANDARD_ROOTS:
        yield from layouts.expand(system_root, pattern) or [os.path.join(system_root, pattern)]


def _hip_in(root: str) -> str | None:
    folders = chain([os.path.abspath(root)], _existing([os.path.abspath(root)], layouts.HIP_FOLDERS))
    return next(filter(_holding("include/hip/hip_runtime.h"), folders), None)


def _find_device_libraries(
    roots: Sequence[str], version: HipVersion, remembered: Setting | None
) -> tuple[tuple[str, ...], Setting | None]:
    """Their folders, and the variable that names a wrong one."""
    holds_libraries = _holding("ocml.bc", "ocml.amdgcn.bc")
    wrong = None
    for setting in filter(None, (variable("HIP_DEVICE_LIB_PATH"), variable("DEVICE_LIB_PATH"), remembered)):
        folders = tuple(filter(None, setting.value.split(os.pathsep)))
        if any(map(holds_libraries, folders)):
            return folders, wrong
        if setting.prefix:
            raise setting.wrong(_NO_DEVICE_LIBRARIES)
        if setting.name != "DEVICE_LIB_PATH" or version.release < _DEVICE_LIB_PATH_UNTIL:
            wrong = wrong or setting
    found = next(filter(holds_libraries, _existing(roots, layouts.DEVICE_LIBRARY_FOLDERS)), None)
    return (found,) if found else (), wrong


def _find_clang(roots: Sequence[str], device_libraries: Sequence[str], remembered: Setting | None) -> str:
    """Of several clangs, the one that fits is the one that wrote the device libraries, not the newest."""
    llvm = str(device_library_llvm(device_libraries) or "[0-9]*")

    def clangs(folders: Iterable[str]) -> Iterator[str]:
        for folder in folders:
            for name in layouts.CLANG_NAMES:
                paths = layouts.expand(folder, name.format(llvm=llvm))
                yield from (path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK))

    if setting := variable("HIP_CLANG_PATH") or remembered:
        if found := next(clangs([os.path.abspath(setting.value)]), None):
            return found
        raise setting.wrong("holds no clang++")
    if found := next(clangs(_existing(roots, layouts.CLANG_FOLDERS, llvm)), None):
        return found
    cure = f"Install clang{' ' + llvm if llvm.isdigit() else ''}, or set HIP_CLANG_PATH to the folder of clang++."
    raise _not_found("clang++", _places(roots, layouts.CLANG_FOLDERS, llvm), cure)


def _find_runtime(roots: Sequence[str], remembered: Setting | None) -> tuple[str | None, Setting | None]:
    """Its folder, and the variable if that names a wrong one."""
    holds_runtime = layouts.runtime_library_in
    named, wrong = variable("HIP_LIB_PATH"), None
    # A prefix's lib only links to the runtime, and programs must not come to depend on the prefix.
    if named and is_prefix(os.path.dirname(os.path.abspath(named.value))):
        named = None
    for setting in filter(None, (named, remembered)):
        folder = os.path.abspath(setting.value)
        if found := next(filter(holds_runtime, [folder, *layouts.expand(folder, "*-linux-gnu")]), None):
            return found, wrong
        if setting.prefix:
            raise setting.wrong(_NO_RUNTIME)
        wrong = setting
    return next(filter(holds_runtime, _existing(roots[::-1], layouts.RUNTIME_FOLDERS)), None), wrong


def _holding(*names: str) -> Callable[[str], bool]:
    return lambda folder: any(os.path.isfile(os.path.join(folder, name)) for name in names)


def _patterns(roots: Sequence[str], patterns: Sequence[str], llvm: str) -> Iterator[tuple[str, str]]:
    for root in roots:
        spack = re.match(r"hip-([\d.]+-)", os.path.basename(root))
        for pattern in patterns:
            if spack or "{hip}" not in pattern:
                yield root, pattern.format(llvm=llvm, hip=spack[1] if spack else "")


def _existing(roots: Sequence[str], patterns: Sequence[str], llvm: str = "") -> Iterator[str]:
    return (path for root, pattern in _patterns(roots, patterns, llvm) for path in layouts.expand(root, pattern))


def _places(roots: Sequence[str], patterns: Sequence[str], llvm: str = "") -> list[str]:
    return [os.path.normpath(os.path.join(*place)) for place in _patterns(roots, patterns, llvm)]


def _not_found(what: str, looked: Iterable[str], cure: str) -> ToolchainError:
    places = "".join(f"    {printable(place)}\n" for place in dict.fromkeys(looked))
    return ToolchainError(f"cannot find {what}. Looked in:\n{places}  {cure}")
