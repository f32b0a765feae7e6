"""Reads the command of one pass, `clang -cc1`, and makes from it the commands of its parts."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hipcc_py.bundler.gpu.targets import processor_in
from hipcc_py.linker.interface.jobs import Job
from hipcc_py.linker.interface.llvm_options import is_plain_llvm_option
from hipcc_py.toolchain.clang_traits import ClangTraits

from .cc1_options import OPTIONS, Cc1Option, Names, Stage, row_for

WRAPPER = "__clang_hip_runtime_wrapper.h"  # clang forces it on every HIP file
LIBRARY = "-mlink-builtin-bitcode"
ACTIONS = ("-emit-obj", "-emit-llvm-bc", "-emit-llvm-uselists")
SYSTEM_FOLDERS = ("-internal-isystem", "-internal-externc-isystem")  # those that clang's driver found
_ANGLE_FOLDERS = ("-I", "-isystem", "-c-isystem", "-cxx-isystem", *SYSTEM_FOLDERS, "-idirafter")


class Cc1Argument(NamedTuple):
    name: str  # without its value, and with any equals sign
    value: str
    is_separate: bool  # the value is a word of its own
    option: Cc1Option  # of an unknown one, the default
    is_known: bool

    @property
    def words(self) -> tuple[str, ...]:
        return (self.name, self.value) if self.is_separate else (self.name + self.value,)


class Cc1(NamedTuple):
    clang: str
    arguments: tuple[Cc1Argument, ...]
    language: str
    source: str
    links_late: bool  # its clang can link device libraries in a back end

    @classmethod
    def read(cls, argv: Sequence[str], traits: ClangTraits) -> "Cc1":
        """Clang's driver ends the command with `-x LANGUAGE SOURCE`."""
        return cls(argv[0], tuple(_arguments(argv[2:-3])), argv[-2], argv[-1], traits.generates_apart)

    @property
    def argv(self) -> list[str]:
        words = (word for argument in self.arguments for word in argument.words)
        return [self.clang, "-cc1", *words, "-x", self.language, self.source]

    def job(self, purpose: str = "compile") -> Job:
        return Job(self.argv, label=f"{purpose} for {self.processor or 'the host'}")

    @property
    def obstacle(self) -> str:
        """Why the pass must run as clang planned it; "" if it need not."""
        if unknown := next((each for each in self.arguments if not each.is_known), None):
            return f"{' '.join(unknown.words)} is not among the options that are known to be safe"
        if self.language not in ("hip", "c++", "c") or not self.has(*ACTIONS) or self.output == "-":
            return "the pass does not make an object file of source code"
        if not os.path.isfile(self.source) or self.source.startswith(("/dev/std", "/dev/fd", "/proc/")):
            return "the source is no plain file"
        if any(map(os.path.isfile, self.searched_folders)):
            return "a header map is in use"
        return ""

    # Facts

    def has(self, *names: str) -> bool:
        return any(each.name in names for each in self.arguments)

    def values(self, *names: str) -> list[str]:
        return [each.value for each in self.arguments if each.name in names]

    def value(self, name: str) -> str:
        return ["", *self.values(name)][-1]

    @property
    def output(self) -> str:
        return self.value("-o")

    @property
    def inputs(self) -> list[str]:
        """The files that options name, and that no depfile lists."""
        return [each.value for each in self.arguments if each.option.names is Names.INPUT]

    @property
    def is_for_device(self) -> bool:
        return self.has("-fcuda-is-device")

    @property
    def is_front_end(self) -> bool:
        return self.has("-disable-llvm-passes")

    @property
    def reads_hip(self) -> bool:
        """Whether the source is HIP, and starts with clang's headers for that."""
        return self.language == "hip" and self.values("-include")[:1] == [WRAPPER]

    @property
    def processor(self) -> str:
        """The GPU's; "" for the host. Clang 24 spells it in the triple."""
        if not self.is_for_device:
            return ""
        return self.value("-target-cpu") or processor_in(self.value("-triple")) or "amdgcnspirv"

    @property
    def processor_as_spelt(self) -> str:
        return self.value("-target-cpu") or self.value("-triple")

    @property
    def quote_folders(self) -> list[str]:
        return self.values("-iquote")

    @property
    def angle_folders(self) -> list[str]:
        return list(dict.fromkeys(folder for name in _ANGLE_FOLDERS for folder in self.values(name)))

    @property
    def searched_folders(self) -> list[str]:
        return [*self.quote_folders, *self.angle_folders]

    # Changes

    def keeping(self, is_kept: Callable[[Cc1Argument], bool]) -> "Cc1":
        return self._replace(arguments=tuple(filter(is_kept, self.arguments)))

    def without(self, *names: str) -> "Cc1":
        return self.keeping(lambda each: each.name not in names)

    def plus(self, *words: str) -> "Cc1":
        return self._replace(arguments=(*self.arguments, *_arguments(words)))

    def with_values(self, value_for: Callable[[Cc1Argument], str]) -> "Cc1":
        return self._replace(arguments=tuple(each._replace(value=value_for(each)) for each in self.arguments))

    def with_outputs(self, path_for: Callable[[str], str]) -> "Cc1":
        """The pass with each of its outputs at a new path, which `path_for` makes of the file's name."""
        return self.with_values(
            lambda each: path_for(os.path.basename(each.value)) if each.option.names is Names.OUTPUT else each.value
        )

    # Forms

    def preprocessor(self) -> "Cc1":
        """It prints the text, and writes the same lists of files."""
        return self.without(*ACTIONS, "-o", "-v").plus("-E", "-o", "-")

    def front_end(self, module: str) -> "Cc1":
        """It writes IR that no pass of LLVM has touched."""
        late = self._late_libraries()
        kept = self.without(*ACTIONS, "-o").keeping(lambda each: each not in late)
        return kept.plus("-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes", "-o", module)

    def back_end(self, module: str) -> "Cc1":
        late = self._late_libraries()
        kept = self.keeping(lambda each: each.option.stage is not Stage.FRONT_END or each in late)
        # The triple of clang 24 names the processor, and the module may be from that of a family's leader.
        return kept.plus("-Wno-override-module", "-o", self.output)._replace(language="ir", source=module)

    def _late_libraries(self) -> list[Cc1Argument]:
        """The processor's library and those after it hold only constants, which a back end links as a front end would.

        So the front end's IR does not depend on the processor's number.
        """
        libraries = [each for each in self.arguments if each.name == LIBRARY]
        names = [os.path.basename(each.value) for each in libraries]
        first = next((place for place, name in enumerate(names) if name.startswith("oclc_isa_version_")), len(names))
        return libraries[first:] if self.links_late and all(name.startswith("oclc_") for name in names[first:]) else []


def _arguments(words: Sequence[str]) -> Iterator[Cc1Argument]:
    rest = iter(words)
    for word in rest:
        if (row := row_for(word)) is None:
            yield Cc1Argument(word, "", False, Cc1Option(), is_known=False)
            continue
        name = row.rstrip(":*") if row.endswith((":", "*")) else "".join(row.partition("=")[:2])
        is_separate = row.endswith(":") or (row in ("-D*", "-U*", "-I*") and word == name)
        value = next(rest, "") if is_separate else word.removeprefix(name)
        yield Cc1Argument(name, value, is_separate, OPTIONS[row], name != "-mllvm" or is_plain_llvm_option(value))
