"""Lists what decides an object's contents besides the command line and the sources, for a compiler cache to hash."""

import os

from hipcc_py.cache.own_version import PACKAGE, own_version
from hipcc_py.console import environment
from hipcc_py.toolchain.discovery import find_toolchain
from hipcc_py.toolchain.gpus import listed_processors

_VARIABLES = (
    "HIPCC_PY_PRECOMPILE",
    "HCC_AMDGPU_TARGET",
    "HIPCC_COMPILE_FLAGS_APPEND",
    "HIP_COMPILE_CXX_AS_HIP",
    "HIP_CLANG_HCC_COMPAT_MODE",
)


def fingerprint() -> str:
    toolchain = find_toolchain()
    libraries = [path for folder in toolchain.device_libraries if os.path.exists(path := f"{folder}/ocml.bc")]
    facts = [
        f"hipcc-py {own_version()} in {PACKAGE}",
        f"HIP {toolchain.version} in {toolchain.hip_path}",
        f"runtime {toolchain.runtime}",
        f"GPUs {sorted(set(listed_processors()))}",  # the targets, if nothing names any
        *(f"{name}={environment.text(name) or ''}" for name in _VARIABLES),
        *map(_identity, [toolchain.clang, *libraries]),
    ]
    return "".join(f"{fact}\n" for fact in facts)


def _identity(path: str) -> str:
    status = os.stat(path)
    return f"{os.path.realpath(path)}: {status.st_size} bytes, modified at {status.st_mtime_ns}"
