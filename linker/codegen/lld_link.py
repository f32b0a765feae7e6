"""Makes lld's command for one target's device link."""

import os
import re
from collections.abc import Sequence

from hipcc_py.bundler.gpu.targets import TargetId
from hipcc_py.linker.inputs.device_symbols import Program
from hipcc_py.linker.interface.cache_keys import key_of
from hipcc_py.linker.interface.jobs import Job, Outcome
from hipcc_py.linker.interface.llvm_options import is_plain_llvm_option
from hipcc_py.linker.interface.protocols import LldLine

# Options that neither read nor write other files, and say nothing. With any other, a link is whole and never cached.
_PLAIN_OPTION = re.compile(
    r"-flavor|gnu|-m|elf64_amdgpu|-shared|--no-undefined|--(no-)?whole-archive|--lto-(CG)?O\d|--lto-newpm-passes=[\w,-]+"
    r"|-plugin-opt=(mcpu=[\w-]+|O\d|-mattr=[\w,+-]+)"
)
# What lld 24 says of each function of older bitcode. The mode module states those modes instead.
_IGNORED_MODE = re.compile(rb"(?m)^'[+-](?:xnack|sramecc)' is not a recognized feature for this target.*\n")


def without_noise(outcome: Outcome) -> Outcome:
    return outcome._replace(stderr=_IGNORED_MODE.sub(b"", outcome.stderr))


class LldLink:
    def __init__(self, line: LldLine, target: TargetId, program: Program) -> None:
        self.command, self.mode_module, self._tool = line
        self.target, self.program, self.modules = target, program, list(program.values())

    @property
    def tools(self) -> str:
        """The folder of LLVM's other programs."""
        return os.path.dirname(os.path.realpath(self.command[0]))

    @property
    def is_plain(self) -> bool:
        options = (word for word in self.command[1:] if not _PLAIN_OPTION.fullmatch(word))
        return all(word.startswith("-plugin-opt=") and is_plain_llvm_option(word.partition("=")[2]) for word in options)

    @property
    def level(self) -> str:
        """The digit of -O."""
        return ["2", *re.findall(r"(?:-plugin-opt=|--lto-)O(\d)", " ".join(self.command))][-1]

    @property
    def has_default_passes(self) -> bool:
        return self.level != "0" and not any(word.startswith("--lto-newpm-passes") for word in self.command)

    @property
    def identity(self) -> str:
        """All that decides the generated code, apart from the inputs."""
        return key_of(self._tool, self.command[1:], self.target)

    def job(self, inputs: Sequence[str], output: str, label: str = "") -> Job:
        argv = [*self.command, "--no-demangle", "--error-limit=0", "-o", output, *inputs]
        return Job(argv, inputs, [output], label=label)
