"""Splits a `clang -cc1` command into what shapes the parse of its headers and what belongs to one source file."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

from hipcc_py.linker.interface.cache_keys import key_of, tool_identity
from hipcc_py.linker.interface.jobs import Job
from hipcc_py.toolchain.clang_traits import ClangTraits

from .known_options import PER_FILE, PER_FILE_WITH_VALUE, WITH_VALUE, is_known
from .toolchain_headers import WRAPPER, ToolchainFolders, is_searched_for_toolchain

CPU = "-target-cpu"
_CLANGS_OWN_FOLDERS = ("-internal-isystem", "-internal-externc-isystem")
_FOLDER_OPTIONS = ("-I", "-iquote", "-isystem")
# Headers paste names together too, but only reserved ones and those of functions.
_PROJECT_MACRO = re.compile(r"(?!NDEBUG|HIP_)([A-Z]\w*|[a-z]\w*_EXPORTS)(=.*)?")


class Pass:
    def __init__(self, job: Job, hip_path: str, traits: ClangTraits) -> None:
        self.job, self._hip_path, self.traits = job, hip_path, traits
        self.source = job.argv[-1]
        self.forced: list[str] = []  # the headers of -include, clang's own wrapper first
        self.shared = [job.argv[0]]
        self.own: list[str] = []
        self._unknown: list[str] = []
        words = iter(job.argv[1:-3])
        for word in words:
            if word == "-include":
                self.forced.append(next(words, ""))
            elif word in PER_FILE_WITH_VALUE:
                self.own += [word, next(words, "")]
            elif word in WITH_VALUE:
                self.shared += [word, next(words, "")]
            elif word.startswith(PER_FILE):
                self.own.append(word)
            else:
                self.shared.append(word)
                self._unknown += [] if is_known(word) else [word]

    def obstacle(self, allow_debug: bool) -> str | None:
        """Why no precompiled header may be used."""
        if list(self.job.argv[-3:-1]) != ["-x", "hip"] or self.forced[:1] != [WRAPPER]:
            return "the pass does not read HIP with clang's headers"
        if not {"-emit-obj", "-emit-llvm-bc"}.intersection(self.own) or self.job.value_of("-o") in (None, "-"):
            return "the pass writes no object file"
        if self._unknown:
            return f"{self._unknown[0]} is not known to be safe with it"
        if not allow_debug and any(not kind.startswith("line-") for kind in self.job.values_after("-debug-info-kind=")):
            return "the debug information would lose its `using` declarations"
        if not os.path.isfile(self.source) or self.source.startswith(("/dev/std", "/dev/fd", "/proc/")):
            return "the source is no plain file"
        if any(map(os.path.isfile, self.quote_folders + self.angle_folders)):
            return "a header map is in use"
        return None

    @property
    def is_for_device(self) -> bool:
        return "-fcuda-is-device" in self.shared

    @property
    def processor(self) -> str:
        return self.job.value_of(CPU) or ""

    @property
    def is_front_end_only(self) -> bool:
        return "-disable-llvm-passes" in self.own

    @property
    def records_paths(self) -> bool:
        """Whether the paths of headers may get into the output in a form in which we cannot search for them."""
        options = ("-debug-info-kind", "-opt-record", "-fmacro-prefix-map")
        return any(word.startswith(options) for word in self.shared + self.own)

    @cached_property
    def quote_folders(self) -> list[str]:
        return self._values(["-iquote"])

    @cached_property
    def angle_folders(self) -> list[str]:
        joined = [word[2:] for word in self.shared if word.startswith("-I") and word != "-I"]
        return joined + self._values(["-I", "-isystem", "-cxx-isystem", *_CLANGS_OWN_FOLDERS, "-idirafter"])

    @cached_property
    def toolchain(self) -> ToolchainFolders:
        return ToolchainFolders(self._values(_CLANGS_OWN_FOLDERS), self._hip_path)

    @cached_property
    def project_flags(self) -> list[tuple[str, str]]:
        """The macros and folders that look like a project's own. Whether a header sees one is asked at each use."""
        pairs = list(pairwise(self.shared))
        folders = [(option, value) for option, value in pairs if option in _FOLDER_OPTIONS]
        folders = [pair for pair in folders if not is_searched_for_toolchain(pair[1])]
        # A name that stands twice may be redefined, or be part of a macro that stays.
        settings = [value for option, value in pairs if option in ("-D", "-U")]
        settings += [word[2:] for word in self.shared if word.startswith(("-D", "-U"))]
        uses = Counter(re.findall(r"\w+", " ".join(settings)))
        macros = [(option, value) for option, value in pairs if option == "-D" and _PROJECT_MACRO.fullmatch(value)]
        return folders + [pair for pair in macros if uses[pair[1].partition("=")[0]] == 1]

    @cached_property
    def narrowed(self) -> "Pass":
        """The pass without the project's flags."""
        argv, flags = self.job.argv, set(self.project_flags)
        places = {place + step for place, pair in enumerate(pairwise(argv)) if pair in flags for step in (0, 1)}
        kept = [word for place, word in enumerate(argv) if place not in places]
        return Pass(self.job._replace(argv=kept), self._hip_path, self.traits)

    @cached_property
    def key(self) -> str:
        place = "" if all(map(os.path.isabs, self.quote_folders + self.angle_folders)) else os.getcwd()
        return key_of(tool_identity(self.shared[0]), self.shared, self._hip_path, place)

    def _values(self, options: Sequence[str]) -> list[str]:
        pairs = list(pairwise(self.shared))
        return list(dict.fromkeys(value for option in options for word, value in pairs if word == option))
