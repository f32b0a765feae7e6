"""Lists the options of LLVM under which generated code may be cached.

Each reads no file, writes none and prints nothing. `test_sweep.py` tries them.
"""

PLAIN_OPTIONS = frozenset(
    # What clang and hipcc add. AMD's clang adds the last under -g.
    "amdgpu-internalize-symbols amdgpu-early-inline-all amdgpu-function-calls amdhsa-code-object-version "
    "treat-scalable-fixed-error-as-warning amdgpu-spill-cfi-saved-regs "
    # What projects tune.
    "amdgpu-kernarg-preload-count amdgpu-promote-alloca-to-vector-limit amdgpu-unroll-threshold-local "
    "amdgpu-unroll-threshold-private enable-post-misched greedy-reverse-local-assignment inline-threshold "
    "lsr-drop-solution pragma-unroll-threshold unroll-threshold".split()
)


def is_plain_llvm_option(option: str) -> bool:
    return option.startswith("-") and option.lstrip("-").partition("=")[0] in PLAIN_OPTIONS
