"""A `clang -cc1` line, split into what shapes the parse of its headers and what belongs to one source file."""

import os
from collections.abc import Sequence
from functools import cached_property

from hipcc_py.linker.fingerprints import key_of, tool_identity
from hipcc_py.linker.jobs import Job

WRAPPER = "__clang_hip_runtime_wrapper.h"

_ACTIONS = ("-emit-obj", "-emit-llvm-bc")
# These concern only outputs and code generation. One that is missing here costs reuse, never correctness.
_PER_FILE_WITH_VALUE = frozenset(
    "-o -main-file-name -dependency-file -MT -fcuda-include-gpubinary -split-dwarf-file -split-dwarf-output -dumpdir "
    "-dwarf-debug-flags -record-command-line -mlink-builtin-bitcode -opt-record-file -stack-usage-file".split()
)
_PER_FILE = (
    *_ACTIONS,
    *"-emit-llvm-uselists -MP -sys-header-deps -module-file-deps -fcolor-diagnostics -cuid= -object-file-name=".split(),
    *"-fembed-offload-object= -fdebug-compilation-dir= -fcoverage-compilation-dir=".split(),
)
# With these, the result shows how headers were read, or depends on what a precompiled header does not keep.
_UNSUITABLE = tuple(
    "-include-pch -imacros -fmodule -ivfsoverlay -vfsoverlay -remap-file -working-directory -load -plugin -add-plugin "
    "-header-include-file --show-includes -dependency-dot -fdepfile-entry -serialize-diagnostic-file -verify "
    "-ftime- -print-stats -stats-file -debug-info-macro "
    "-fcoverage-mapping -coverage- -fprofile-instrument= -fsanitize= -fsanitize-coverage -femit-all-decls -fkeep- "
    "-foffload-implicit-host-device-templates -fgpu-defer-diag --hipstdpar -fdelayed-template-parsing -ftrigraphs "
    "-iprefix -iwithprefix -iwithsysroot -F -iframework -fms-compatibility -Wunused-macros -Weverything".split()
)
_USER_FOLDERS = ("-I", "-isystem", "-cxx-isystem")
_TOOLCHAIN_FOLDERS = ("-internal-isystem", "-internal-externc-isystem", "-idirafter")


class Pass:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.source = job.argv[-1]
        self.forced: list[str] = []
        """The headers of `-include`, clang's own wrapper first."""
        self.shared: list[str] = []
        self.own: list[str] = []
        words = iter(job.argv[:-3])
        for word in words:
            if word == "-include":
                self.forced.append(next(words, ""))
            elif word in _PER_FILE_WITH_VALUE:
                self.own += [word, next(words, "")]
            else:
                (self.own if word.startswith(_PER_FILE) else self.shared).append(word)

    @property
    def is_suitable(self) -> bool:
        argv = self.job.argv
        return (
            list(argv[-3:-1]) == ["-x", "hip"]
            and self.forced[:1] == [WRAPPER]
            and any(action in self.own for action in _ACTIONS)
            and not any(word.startswith(_UNSUITABLE) or word in ("-v", "-H", "-") for word in argv)
            and not self._describes_declarations
            and os.path.isfile(self.source)
            and not self.source.startswith(("/dev/std", "/dev/fd", "/proc/"))
            and not any(map(os.path.isfile, self.user_folders + self.quote_folders))  # a header map
        )

    @property
    def _describes_declarations(self) -> bool:
        """Full debug information, from which a precompiled header's `using` declarations would be missing."""
        return any(not kind.startswith("line-") for kind in self.job.values_after("-debug-info-kind="))

    @property
    def is_for_device(self) -> bool:
        return "-fcuda-is-device" in self.shared

    @property
    def records_paths(self) -> bool:
        return any(word.startswith(("-debug-info-kind", "-Rpass", "-opt-record")) for word in self.shared + self.own)

    @cached_property
    def quote_folders(self) -> list[str]:
        return self._values(["-iquote"])

    @cached_property
    def user_folders(self) -> list[str]:
        joined = [word[2:] for word in self.shared if word.startswith("-I") and word != "-I"]
        return joined + self._values(_USER_FOLDERS)

    @cached_property
    def toolchain_folders(self) -> list[str]:
        return self._values(_TOOLCHAIN_FOLDERS)

    @cached_property
    def key(self) -> str:
        folders = self.quote_folders + self.user_folders + self.toolchain_folders
        place = "" if all(map(os.path.isabs, folders)) else os.getcwd()
        return key_of(tool_identity(self.shared[0]), self.shared, place)

    def is_toolchain_header(self, path: str) -> bool:
        """Whether a header is the compiler's, the C or C++ library's, or HIP's."""
        return "/include/hip/" in path or path.startswith(self._toolchain_prefixes)

    @cached_property
    def _toolchain_prefixes(self) -> tuple[str, ...]:
        return tuple(f"{folder}/" for folder in self.toolchain_folders if folder != "/usr/local/include")

    def _values(self, options: Sequence[str]) -> list[str]:
        pairs = list(zip(self.shared, self.shared[1:], strict=False))
        return list(dict.fromkeys(value for option in options for word, value in pairs if word == option))
