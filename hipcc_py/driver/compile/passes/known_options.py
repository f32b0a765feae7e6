"""Lists the options of `clang -cc1` under which a precompiled header is known to change nothing.

Any other option gives a pass the plain path. So one that is missing here costs time, and never correctness.
"""

import re

# These concern only outputs and code generation, so files that differ in them share a precompiled header.
PER_FILE_WITH_VALUE = frozenset(
    "-o -main-file-name -dependency-file -MT -fcuda-include-gpubinary -foffload-include-binary -split-dwarf-file "
    "-split-dwarf-output -dumpdir -dwarf-debug-flags -record-command-line -mlink-builtin-bitcode -opt-record-file "
    "-stack-usage-file".split()
)
PER_FILE = tuple(
    "-emit-obj -emit-llvm-bc -emit-llvm-uselists -MP -sys-header-deps -module-file-deps -fcolor-diagnostics -cuid= "
    "-object-file-name= -fembed-offload-object= -fdebug-compilation-dir= -fcoverage-compilation-dir= "
    "-disable-llvm-passes".split()
)

WITH_VALUE = frozenset(
    "-triple -aux-triple -target-cpu -aux-target-cpu -tune-cpu -target-feature -aux-target-feature -target-abi -mllvm "
    "-mrelocation-model -pic-level -stack-protector -stack-protector-buffer-size -resource-dir -isysroot -D -U -I "
    "-iquote -isystem -c-isystem -cxx-isystem -objc-isystem -objcxx-isystem -idirafter -internal-isystem "
    "-internal-externc-isystem -ferror-limit -fvisibility -ftemplate-depth -fconstexpr-depth -fconstexpr-steps "
    "-fbracket-depth -ftemplate-backtrace-limit -fmacro-backtrace-limit -mthread-model -mframe-pointer".split()
)
_PLAIN = frozenset(
    "-cc1 -w -pedantic -pedantic-errors -pthread -disable-free -disable-llvm-verifier -discard-value-names "
    "-clear-ast-before-backend -pic-is-pie -relaxed-aliasing -vectorize-loops -vectorize-slp -nogpulib -nogpuinc "
    "-nostdinc++ -treat-scalable-fixed-error-as-warning -ggnu-pubnames -gno-column-info -complex-range -std "
    "-debugger-tuning -dwarf-version -debug-info-kind --compress-debug-sections --gpu-max-threads-per-block "
    "--mrelax-relocations --offload-new-driver -nobuiltininc".split()
)
# Each stands for -fNAME, -fno-NAME and -fNAME=VALUE.
_FEATURES = frozenset(
    "addrsig aligned-allocation apply-global-visibility-to-externs approx-func atomic-fine-grained-memory "
    "atomic-ignore-denormal-mode atomic-remote-memory autolink bracket-depth cf-protection char8_t constexpr-depth "
    "constexpr-steps convergent-functions coverage-prefix-map cuda-allow-variadic-functions "
    "cuda-approx-transcendentals cuda-is-device cxx-exceptions data-sections debug-prefix-map denormal-fp-math "
    "denormal-fp-math-f32 deprecated-macro diagnostics-show-option dwarf2-cfi-asm error-limit exceptions fast-math "
    "finite-math-only fp-contract function-sections gnuc-version gpu-approx-transcendentals gpu-default-stream "
    "gpu-rdc half-no-semantic-interposition hip-fp32-correctly-rounded-divide-sqrt hip-kernel-arg-name "
    "hip-new-launch-api implicit-modules inline inline-functions lto lto-unit macro-backtrace-limit macro-prefix-map "
    "math-errno message-length offload-uniform-block plt reciprocal-math rounding-math rtti semantic-interposition "
    "signed-char signed-zeros sized-deallocation skip-odr-check-in-gmf stack-clash-protection "
    "template-backtrace-limit template-depth threadsafe-statics unroll-loops unsafe-math-optimizations unwind-tables "
    "use-init-array visibility visibility-inlines-hidden wrapv wrapv-pointer".split()
)
# Levels, macros, folders, machine options and warnings. Some warnings look into system headers, or at unused macros.
_FAMILIES = re.compile(r"-[ODUI]|-m(?!odule)|-W(?!(error=)?(system-headers|unused-macros|everything))")


def is_known(option: str) -> bool:
    name = option.partition("=")[0]
    if name.startswith("-f"):
        return name[2:].removeprefix("no-") in _FEATURES
    return name in _PLAIN or bool(_FAMILIES.match(option))
