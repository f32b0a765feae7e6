"""Reads what a user can say about the toolchain: by hipcc's flags and variables, or by naming a prefix."""

import os
from typing import NamedTuple

from hipcc_py.bundler.base.errors import printable
from hipcc_py.console import environment
from hipcc_py.console.errors import ToolchainError

from .prefix_marker import StalePrefix, is_prefix, read_marker

_AMD, _NVIDIA = ("amd", "hcc"), ("nvidia", "nvcc")


class Setting(NamedTuple):
    """A folder that the user named, by a flag or a variable, or that a prefix remembers."""

    name: str
    value: str
    prefix: str | None = None

    def wrong(self, cause: str) -> ToolchainError:
        cause = cause if os.path.isdir(self.value) else "is not a folder"
        if self.prefix:
            return StalePrefix.of(self.prefix, f"stands for {printable(self.value)}, which {cause}")
        return ToolchainError(f"{self.name}={printable(self.value)} {cause}; correct or remove that setting")


def variable(name: str) -> Setting | None:
    value = environment.text(name)
    return Setting(name, value) if value else None


def remembered_by_prefix(hip: Setting | None, rocm: Setting | None) -> dict[str, Setting]:
    """The settings of the prefix that is named, or else of the one whose bin/hipcc started us."""
    named = (setting.value for setting in (hip, rocm) if setting and is_prefix(setting.value))
    if not (prefix := next(named, None) or environment.text("HIPCC_PY_PREFIX")):
        return {}
    prefix = os.path.dirname(os.path.dirname(os.path.realpath(os.path.join(prefix, "share/hipcc-py"))))
    return {name: Setting(name, value, prefix) for name, value in read_marker(prefix).items()}


def unless_prefix(setting: Setting | None, remembered: Setting | None) -> Setting | None:
    return remembered if setting and is_prefix(setting.value) else setting


def is_nvidia_platform() -> bool:
    return environment.text("HIP_PLATFORM") in _NVIDIA


def is_unknown_platform() -> bool:
    return environment.text("HIP_PLATFORM") not in (None, *_AMD, *_NVIDIA)


def require_amd_platform() -> None:
    if is_nvidia_platform():
        raise ToolchainError(f"this needs AMD's toolchain, but HIP_PLATFORM={os.environ['HIP_PLATFORM']}; unset that")
