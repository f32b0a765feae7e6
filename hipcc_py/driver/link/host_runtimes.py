"""Corrects what clang plans for the runtimes of a HIP program's host link."""

from hipcc_py.driver.options import defaults
from hipcc_py.driver.options.command_line import CommandLine
from hipcc_py.driver.plan.steps import Step, Word
from hipcc_py.toolchain.installation import Toolchain

_REGISTERING_COUNTERS = (
    "__llvm_profile_offload_register_shadow_variable",
    "__llvm_profile_offload_register_section_shadow_variable",
)
_WITHOUT_EFFECT = "__llvm_profile_get_version"


def with_right_runtimes(link: Step, line: CommandLine, toolchain: Toolchain) -> Step:
    ours = defaults.runtime_option(toolchain)
    words: list[Word] = []
    for word in link.words:
        if not line.clang and _is_clangs_hip_runtime(word, line):
            words.append(ours)
            continue
        if isinstance(word, str) and "/libclang_rt.profile_rocm" in word:
            words += _without_device_counters(toolchain)
        words.append(word)
    return link._replace(words=words)


def _is_clangs_hip_runtime(word: Word, line: CommandLine) -> bool:
    """Clang takes the one in its ROCm's `lib`, which may be another than ours, or not be there."""
    if isinstance(word, str) and word.endswith("/libamdhip64.so"):
        return not any(word in given for given in line.words)
    return word == "-lamdhip64"


def _without_device_counters(toolchain: Toolchain) -> list[str]:
    """Linker options that keep the profile runtime from asking the GPU for counters that it cannot have."""
    if not toolchain.traits.aborts_without_device_counters or toolchain.has_gpu_runtime("profile"):
        return []
    options = []
    for name in _REGISTERING_COUNTERS:
        options += [f"--wrap={name}", f"--defsym=__wrap_{name}={_WITHOUT_EFFECT}"]
    return options
