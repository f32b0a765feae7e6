"""Chooses the targets: by flags, then HCC_AMDGPU_TARGET, then the link's other inputs, then this machine."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property

from hipcc_py.bundler.base.errors import Error, TargetError
from hipcc_py.bundler.gpu.families import expand_family
from hipcc_py.bundler.gpu.processors import PROCESSORS
from hipcc_py.bundler.gpu.targets import TargetId, parse_target, unknown_processor
from hipcc_py.console import environment
from hipcc_py.console.errors import ToolchainError, UsageError
from hipcc_py.jobs.runner import Runner
from hipcc_py.toolchain.gpus import machine_processors
from hipcc_py.toolchain.installation import Toolchain

from .command_line import CommandLine
from .table import Role

VARIABLE = "HCC_AMDGPU_TARGET"
_HOST_AGENT = "gfx000"  # how rocm_agent_enumerator lists the CPU


class Targets:
    def __init__(self, line: CommandLine, toolchain: Toolchain, runner: Runner) -> None:
        self._line, self._toolchain, self._runner = line, toolchain, runner

    @cached_property
    def by_flag(self) -> list[TargetId]:
        targets: list[TargetId] = []
        for argument in self._line.with_role(Role.TARGET, Role.NO_TARGET):
            if argument.role is Role.TARGET:
                targets += self._parse_list(argument.value)
            else:
                removed = list(targets) if argument.value == "all" else self._parse_list(argument.value)
                targets = [target for target in targets if target not in removed]
        return sorted(set(targets))

    def for_compile(self, of_other_inputs: Callable[[], list[TargetId]] = list) -> list[TargetId]:
        """Empty if nothing names a target, which leaves the choice to clang."""
        if self.by_flag or not self._line.compiles_hip:
            return self.by_flag
        if self._line.clang:
            return []
        return self._by_variable() or of_other_inputs() or self._of_machine()

    def in_place_of_guess(self) -> list[TargetId]:
        """For a call that is clang's own. What only hipcc reads counts there if clang has nothing but its default."""
        return self._by_variable() or self._of_machine()

    def for_link(self) -> list[TargetId]:
        """Empty if the objects are to decide. Those of an earlier call outrank the variable."""
        return self.by_flag or (self._by_variable() if self._line.compiles_hip and not self._line.clang else [])

    def explain_refusal(self, clang_errors: str, targets: Sequence[TargetId]) -> Error | None:
        """A better error than clang's, if it refused one of the targets."""
        for target in targets:
            refusal = rf"(invalid target ID|unsupported.* architecture:?) '?{re.escape(str(target))}\b"
            if not re.search(refusal, clang_errors):
                continue
            if target.processor not in PROCESSORS:
                return TargetError(f"{'' if self.by_flag else VARIABLE + ': '}{unknown_processor(str(target))}")
            cure = "set HIP_CLANG_PATH to a clang that does"
            return ToolchainError(f"{self._toolchain.clang} does not know {target.processor}; {cure}")
        return None

    def _by_variable(self) -> list[TargetId]:
        try:
            return sorted(set(self._parse_list(environment.text(VARIABLE) or "")))
        except TargetError as error:
            raise TargetError(f"{VARIABLE}: {error}") from None

    def _of_machine(self) -> list[TargetId]:
        return [parse_target(name) for name in machine_processors(self._toolchain.rocm_path, self._runner.run)]

    def _parse_list(self, text: str) -> list[TargetId]:
        """Besides hipcc's commas, take CMake's semicolons, and the white space of pasted output."""
        targets = []
        for name in re.split(r"[,;\s]+", text):
            if name == "native":
                if not (found := self._of_machine()):
                    raise UsageError("the target 'native' needs an AMD GPU in this machine; name one, such as gfx90a")
                targets += found
            elif name not in ("", _HOST_AGENT):
                targets += map(parse_target, expand_family(name))
        return targets
