"""Lists what decides an object's contents besides the command line and the sources, for a compiler cache to hash."""

import os
from collections.abc import Sequence

from hipcc_py.cache.digests import Digests
from hipcc_py.cache.own_version import own_version
from hipcc_py.cache.store import open_store
from hipcc_py.console import environment
from hipcc_py.linker.interface import response_files
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.toolchain.discovery import find_toolchain, toolchain_around
from hipcc_py.toolchain.gpus import listed_processors
from hipcc_py.toolchain.installation import Toolchain
from hipcc_py.toolchain.layouts import expand

from .options import settings
from .options.command_line import CommandLine

_APPENDED = "HIPCC_COMPILE_FLAGS_APPEND"
_VARIABLES = (
    "HIPCC_PY_PRECOMPILE",
    "HIPCC_PY_SELF_CHECK",
    "HCC_AMDGPU_TARGET",
    "HIP_PLATFORM",
    "HIP_COMPILE_CXX_AS_HIP",
    "HIP_CLANG_HCC_COMPAT_MODE",
    "CCC_OVERRIDE_OPTIONS",
)


def fingerprint_of_command(launched: str | None) -> str:
    """The answer to --hipcc-fingerprint: for hipcc's toolchain, or for the compiler after `launch`."""
    return _fingerprint(toolchain_around(launched, None, None) if launched else find_toolchain())


def _fingerprint(toolchain: Toolchain | None) -> str:
    """Without a toolchain, only what hipcc-py and its variables decide."""
    facts = [
        f"hipcc-py {own_version()}",
        f"GPUs {sorted(set(listed_processors()))}",  # the targets, if nothing names any
        f"{_APPENDED}={_appended_flags()}",
        *(f"{name}={environment.text(name) or ''}" for name in _VARIABLES),
    ]
    if toolchain:
        facts += [f"HIP {toolchain.version} in {toolchain.hip_path}", f"runtime {toolchain.runtime}"]
        facts += _digests_of(toolchain)
    return "".join(f"{fact}\n" for fact in facts)


def key_for(words: Sequence[str], toolchain: Toolchain | None) -> str:
    """A key of the fingerprint for one call. A self-check must run every time, so its key is never seen again."""
    return os.urandom(20).hex() if checks_itself(words) else key_of(_fingerprint(toolchain))


def checks_itself(words: Sequence[str]) -> bool:
    return settings.checks_itself(CommandLine([*words, *_appended_flags()]))


def _appended_flags() -> list[str]:
    return response_files.expand(environment.words(_APPENDED))


def _digests_of(toolchain: Toolchain) -> list[str]:
    """The clang that is called may be a script, and configuration files add flags."""
    digests = Digests(open_store())
    programs = [toolchain.clang, *(f"{toolchain.llvm_bin}/{name}" for name in ("clang", "lld"))]
    files = expand(toolchain.llvm_bin, "*.cfg")
    files += (path for folder in toolchain.device_libraries for path in expand(folder, "*.bc"))
    return [
        *(f"{os.path.basename(path)} {digests.of_tool(path)}" for path in programs),
        f"configuration and device libraries {key_of(list(map(digests.of, sorted(files))))}",
    ]
