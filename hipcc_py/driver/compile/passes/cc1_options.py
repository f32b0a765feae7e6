"""Lists the options of `clang -cc1` under which a pass may take a shortcut.

A pass with any other option runs as clang planned it. So a missing row costs time, and never correctness.
`test_sweep.py` holds every row to plain clang, on every supported version.

    -name     a flag           -name=    a value follows the sign
    -name:    a value is next  -name*    a value follows the name, or is next
"""

from enum import Enum, auto
from typing import NamedTuple


class Stage(Enum):
    FRONT_END = auto()  # a back end runs without it
    BOTH = auto()
    WHOLE = auto()  # the back end learns of it from the front end, and not from the IR, so the pass is not split


class Precompiling(Enum):
    SHAPES = auto()  # a precompiled header is made with it, and serves only passes that have it too
    INDIFFERENT = auto()
    IF_VOUCHED = auto()  # the output may be laid out or described otherwise
    FORBIDDEN = auto()


class Names(Enum):
    NOTHING = auto()
    PATH = auto()  # of a folder or a header, which the preprocessor answers for, or a mapping of such paths
    INPUT = auto()  # a file whose contents count, and whose path does not
    OUTPUT = auto()


class Cc1Option(NamedTuple):
    stage: Stage = Stage.BOTH
    precompiling: Precompiling = Precompiling.SHAPES
    names: Names = Names.NOTHING


def _rows(spellings: str, *traits: Stage | Precompiling | Names) -> dict[str, Cc1Option]:
    fields = {type(trait).__name__.lower(): trait for trait in traits}
    return dict.fromkeys(spellings.split(), Cc1Option(**fields))  # type: ignore[arg-type]


OPTIONS: dict[str, Cc1Option] = {
    # What the pass makes. Any other action, such as -E or -S, is not listed.
    **_rows("-emit-obj -emit-llvm-bc -emit-llvm-uselists", Precompiling.INDIFFERENT),
    **_rows("-o: -dependency-file: -dependency-dot:", Stage.FRONT_END, Precompiling.INDIFFERENT, Names.OUTPUT),
    **_rows(
        "-MP -sys-header-deps -main-file-name: -cuid= -dumpdir: -v -fcolor-diagnostics",
        Stage.FRONT_END,
        Precompiling.INDIFFERENT,
    ),
    **_rows(
        "-MT: -fdebug-compilation-dir= -fcoverage-compilation-dir=",
        Stage.FRONT_END,
        Precompiling.INDIFFERENT,
        Names.PATH,
    ),
    # What it reads besides its source.
    **_rows(
        "-mlink-builtin-bitcode: -fcuda-include-gpubinary: -foffload-include-binary: -fembed-offload-object=",
        Stage.FRONT_END,
        Precompiling.INDIFFERENT,
        Names.INPUT,
    ),
    **_rows(
        "-include: -I* -iquote: -isystem: -idirafter: -c-isystem: -cxx-isystem: "
        "-internal-isystem: -internal-externc-isystem: -isysroot: -resource-dir: "
        "-fmacro-prefix-map= -fdebug-prefix-map= -fcoverage-prefix-map=",
        Stage.FRONT_END,
        Names.PATH,
    ),
    **_rows("-D* -U* -std= -nostdinc++ -nobuiltininc", Stage.FRONT_END),
    # Diagnostics. A back end runs with its warnings on, as a pragma that it cannot see may have turned one on again.
    **_rows("-w -W* -pedantic -pedantic-errors -ferror-limit: -fmessage-length= -ftemplate-backtrace-limit="),
    **_rows("-Wno-*", Stage.FRONT_END),
    **_rows("-Wno-pass-failed", Stage.WHOLE),
    **_rows("-R*", Stage.WHOLE, Precompiling.FORBIDDEN),
    **_rows("-Wsystem-headers -Wunused-macros -Werror=unused-macros -Weverything", Precompiling.FORBIDDEN),
    # The machine.
    **_rows(
        "-triple: -aux-triple: -target-cpu: -aux-target-cpu: -tune-cpu: -target-feature: -aux-target-feature: "
        "-mxnack -mno-xnack -msramecc -mno-sramecc -mcode-object-version= -mrelocation-model: -pic-level: -pic-is-pie "
        "-mframe-pointer= -mconstructor-aliases -funwind-tables= -fdwarf2-cfi-asm -faddrsig --mrelax-relocations "
        "-mrelax-all -ffunction-sections -fdata-sections -fno-plt -fcf-protection= "
        "-stack-protector: -stack-protector-buffer-size: -fstack-clash-protection"
    ),
    # The language.
    **_rows(
        "-fcxx-exceptions -fexceptions -fno-rtti -fdeprecated-macro -fgnuc-version= -fskip-odr-check-in-gmf -pthread "
        "-fno-implicit-modules -fno-autolink -fno-threadsafe-statics -fvisibility: -fvisibility= "
        "-fvisibility-inlines-hidden -fapply-global-visibility-to-externs -fhalf-no-semantic-interposition "
        "-relaxed-aliasing -fwrapv -fno-signed-char -fconstexpr-steps= -fconstexpr-depth= -ftemplate-depth= "
        "-fconstexpr-steps: -fconstexpr-depth: -ftemplate-depth: -ftemplate-backtrace-limit: "
        "-fbracket-depth: -fclang-abi-compat= -faligned-allocation -fsized-deallocation "
        "-fno-sized-deallocation -fwrapv-pointer -fno-delete-null-pointer-checks -ftrivial-auto-var-init="
    ),
    **_rows("-fopenmp", Stage.WHOLE, Precompiling.IF_VOUCHED),
    # HIP.
    **_rows(
        "-fcuda-is-device -fcuda-allow-variadic-functions -fhip-new-launch-api -fgpu-rdc --offload-new-driver "
        "--gpu-max-threads-per-block= -fgpu-default-stream= -fhip-kernel-arg-name -fno-offload-uniform-block "
        "-fno-hip-fp32-correctly-rounded-divide-sqrt -munsafe-fp-atomics -fatomic-ignore-denormal-mode "
        "-fgpu-approx-transcendentals -fcuda-approx-transcendentals"
    ),
    # Floating point. The code generator takes the relaxed rules from the language's options, which IR has none of.
    **_rows("-fmath-errno -fno-rounding-math -fdenormal-fp-math-f32= -ffp-exception-behavior=ignore"),
    **_rows("-ffp-contract=off -ffp-contract=on"),
    **_rows(
        "-ffp-contract=fast -ffast-math -ffinite-math-only -funsafe-math-optimizations -menable-unsafe-fp-math "
        "-menable-no-infs -menable-no-nans -fapprox-func -fno-signed-zeros -mreassociate -freciprocal-math "
        "-complex-range= -fdenormal-fp-math=",
        Stage.WHOLE,
    ),
    # The optimiser. The value of -mllvm must be on the list in `llvm_options.py`.
    **_rows(
        "-O* -mllvm: -vectorize-loops -vectorize-slp -funroll-loops -fno-unroll-loops -fno-inline "
        "-finline-functions -fno-inline-functions -fextend-variable-liveness= "
        "-flto=full -flto-unit -disable-free -clear-ast-before-backend -disable-llvm-verifier -discard-value-names"
    ),
    # Debug information. A precompiled header's `using` declarations are not in it. The last is of AMD's clang.
    **_rows("-debugger-tuning= -dwarf-version="),
    **_rows("-debug-info-kind=line-tables-only", Stage.WHOLE),
    **_rows(
        "-debug-info-kind= --compress-debug-sections= -gheterogeneous-dwarf=", Stage.WHOLE, Precompiling.IF_VOUCHED
    ),
}

_PREFIXES = sorted((row[:-1] for row in OPTIONS if row.endswith("*")), key=len, reverse=True)


def row_for(word: str) -> str | None:
    """The spelling under which the table lists an option."""
    name, equals, _ = word.partition("=")
    spellings = (word, f"{word}:", name + equals, *(f"{prefix}*" for prefix in _PREFIXES if word.startswith(prefix)))
    return next((each for each in spellings if each in OPTIONS), None)
