"""Where targets come from: flags, then HCC_AMDGPU_TARGET, then the link's other inputs, then this machine."""

import re
from collections.abc import Callable, Sequence

from hipcc_py import environment
from hipcc_py.bundler.errors import Error, TargetError
from hipcc_py.bundler.processors import PROCESSORS
from hipcc_py.bundler.targets import TargetId, parse_target, unknown_processor
from hipcc_py.errors import ToolchainError, UsageError

from .command_line import CommandLine
from .options import Role

VARIABLE = "HCC_AMDGPU_TARGET"
_HOST_AGENT = "gfx000"  # how rocm_agent_enumerator lists the CPU


def from_flags(line: CommandLine, machine: Callable[[], list[TargetId]]) -> list[TargetId]:
    targets: list[TargetId] = []
    for argument in line.with_role(Role.TARGET, Role.NO_TARGET):
        if argument.role is Role.TARGET:
            targets += _parse_list(argument.value, machine)
        else:
            removed = list(targets) if argument.value == "all" else _parse_list(argument.value, machine)
            targets = [target for target in targets if target not in removed]
    return sorted(set(targets))


def from_variable(machine: Callable[[], list[TargetId]]) -> list[TargetId]:
    try:
        return sorted(set(_parse_list(environment.text(VARIABLE) or "", machine)))
    except TargetError as error:
        raise TargetError(f"{VARIABLE}: {error}") from None


def explain_refusal(clang_errors: str, targets: Sequence[TargetId], clang: str, by_flag: bool) -> Error | None:
    """A better error than clang's, if it refused one of the targets."""
    for target in targets:
        if not re.search(
            rf"(invalid target ID|unsupported.* architecture:?) '?{re.escape(str(target))}\b", clang_errors
        ):
            continue
        if target.processor not in PROCESSORS:
            return TargetError(f"{'' if by_flag else VARIABLE + ': '}{unknown_processor(str(target))}")
        return ToolchainError(f"{clang} does not know {target.processor}; set HIP_CLANG_PATH to a clang that does")
    return None


def _parse_list(text: str, machine: Callable[[], list[TargetId]]) -> list[TargetId]:
    """Besides hipcc's commas, take CMake's semicolons, and the white space of pasted output."""
    targets = []
    for name in re.split(r"[,;\s]+", text):
        if name == "native":
            if not (found := machine()):
                raise UsageError("the target 'native' needs an AMD GPU in this machine; name one, such as gfx90a")
            targets += found
        elif name not in ("", _HOST_AGENT):
            targets.append(parse_target(name))
    return targets
