"""Lists the options that the driver must recognise. Every other one goes to clang as it is."""

from enum import Enum, auto
from typing import NamedTuple


class Role(Enum):
    OTHER = auto()  # forwarded, and of no interest
    INPUT = auto()
    OUTPUT = auto()
    LANGUAGE = auto()
    STAGE = auto()  # stops before the link
    LINKER_INPUT = auto()
    OPTIMISATION = auto()
    TARGET = auto()
    NO_TARGET = auto()
    DEVICE_LINK = auto()  # would make clang plan a device link of its own
    UNKNOWN = auto()  # starts with --hipcc, so hipcc would swallow it
    MACHINE = auto()  # chooses the host's machine
    OURS = auto()  # consumed here


class Option(NamedTuple):
    role: Role = Role.OTHER
    separate: bool = False  # its value may be the next argument
    joined: bool = False  # its value may follow its name directly
    means: str | None = None  # the name under which the driver and clang know it


def _each(names: str, option: Option) -> dict[str, Option]:
    return dict.fromkeys(names.split(), option)


OPTIONS: dict[str, Option] = {
    "-o": Option(Role.OUTPUT, separate=True, joined=True),
    "--output": Option(Role.OUTPUT, separate=True, means="-o"),
    "--output=": Option(Role.OUTPUT, joined=True, means="-o"),
    "-x": Option(Role.LANGUAGE, separate=True, joined=True),
    "--language": Option(Role.LANGUAGE, separate=True),
    "--language=": Option(Role.LANGUAGE, joined=True),
    "-O": Option(Role.OPTIMISATION, joined=True),
    **_each("-c -S -E -M -MM -fsyntax-only --precompile --analyze -emit-ast --cuda-device-only", Option(Role.STAGE)),
    "--compile": Option(Role.STAGE, means="-c"),
    "--assemble": Option(Role.STAGE, means="-S"),
    "--preprocess": Option(Role.STAGE, means="-E"),
    "--dependencies": Option(Role.STAGE, means="-M"),
    "--user-dependencies": Option(Role.STAGE, means="-MM"),
    **_each("--genco --offload-device-only", Option(Role.STAGE, means="--cuda-device-only")),
    "--offload-host-only": Option(means="--cuda-host-only"),
    "--verbose": Option(means="-v"),
    "-l": Option(Role.LINKER_INPUT, separate=True, joined=True),
    "-Wl,": Option(Role.LINKER_INPUT, joined=True),
    **_each("-Xlinker --for-linker", Option(Role.LINKER_INPUT, separate=True)),
    **_each("--offload-arch= --cuda-gpu-arch= --amdgpu-target=", Option(Role.TARGET, joined=True)),
    **_each("--offload-arch --amdgpu-target", Option(Role.TARGET, separate=True)),
    **_each("--no-offload-arch= --no-cuda-gpu-arch=", Option(Role.NO_TARGET, joined=True)),
    **_each("-fgpu-rdc -fno-gpu-rdc --offload-new-driver --no-offload-new-driver", Option(Role.DEVICE_LINK)),
    "-fcuda-rdc": Option(Role.DEVICE_LINK, means="-fgpu-rdc"),
    "-fno-cuda-rdc": Option(Role.DEVICE_LINK, means="-fno-gpu-rdc"),
    "--amdhsa-code-object-version=": Option(joined=True, means="-mcode-object-version="),
    # hipcc's own, and what we do in clang's place.
    **_each("--short-version --cxxflags --ldflags -use-staticlib -use-sharedlib -###", Option(Role.OURS)),
    "-use_fast_math": Option(Role.OURS),
    **_each("--offload-compress --no-offload-compress --hipcc-func-supp --hipcc-no-func-supp", Option(Role.OURS)),
    **_each("--offload-compression-level= --hipcc-verify= --hipcc-verbose=", Option(Role.OURS, joined=True)),
    **_each("--rocm-path= --hip-path=", Option(Role.OURS, joined=True)),
    **_each("--hipcc-why= --hipcc-link= --hipcc-time= --hipcc-precompile=", Option(Role.OURS, joined=True)),
    "--hipcc-ignore=": Option(Role.OURS, joined=True),
    **_each("--hipcc-time --hipcc-self-check", Option(Role.OURS)),
    "-MJ": Option(Role.OURS, separate=True, joined=True),  # clang would delete the file even while it only plans
    "--device-link": Option(Role.OURS),
    "-working-directory": Option(Role.OURS, separate=True),
    "-working-directory=": Option(Role.OURS, joined=True, means="-working-directory"),
    **_each("-parallel-jobs= --offload-jobs=", Option(Role.OURS, joined=True, means="-parallel-jobs=")),
    "-parallel-jobs": Option(Role.OURS, separate=True, means="-parallel-jobs="),
    "-target": Option(Role.MACHINE, separate=True),
    **_each("--target= -mabi=", Option(Role.MACHINE, joined=True)),
    # Forwarded, but the driver looks for them.
    **_each("-std= -fopenmp= -fopenmp-targets= -flto-partitions= -save-temps= --save-temps=", Option(joined=True)),
    **_each("--rocm-device-lib-path= --hip-device-lib-path= -fdiagnostics-color=", Option(joined=True)),
    **_each("-MF -MT -MQ -L", Option(separate=True, joined=True)),
    # Listed only so that their values are not taken for inputs.
    **_each(
        "-A -B -D -F -G -I -T -U -b -e -u -z -arch -rpath -dumpdir -dumpbase -mllvm -mmlir -meabi "
        "-include -include-pch -imacros -idirafter -iprefix -iquote -isysroot -isystem -isystem-after -cxx-isystem "
        "-iwithprefix -iwithprefixbefore -iwithsysroot -iframework -imultilib -ivfsoverlay -vfsoverlay "
        "-stdlib++-isystem -resource-dir -serialize-diagnostics --serialize-diagnostics "
        "-dependency-file -dependency-dot -module-dependency-dir -fmodules-user-build-path -mthread-model "
        "-fdebug-compilation-dir -ftrapv-handler -gcc-toolchain -ccc-install-dir -ccc-gcc-name -gen-cdb-fragment-path "
        "--sysroot --param --config --std --stdlib --rtlib --include --include-directory --imacros --define-macro "
        "--undefine-macro --library-directory --prefix --force-link --analyzer-output --system-header-prefix "
        "--no-system-header-prefix -Xanalyzer -Xassembler -Xclang -Xclangas -Xpreprocessor -Xcuda-fatbinary "
        "-Xcuda-ptxas",
        Option(separate=True),
    ),
    # Clang's own options that merely start like -o.
    **_each("-object -objcmt-", Option(joined=True)),
}

# The name goes on to say whom the next argument is for, as in `-Xarch_gfx90a -O2`.
ADDRESSED_PREFIXES = ("-Xarch_", "-Xoffload-linker", "-Xoffload-compiler", "-Xopenmp-target")

JOINED_NAMES = tuple(sorted((name for name, option in OPTIONS.items() if option.joined), key=len, reverse=True))

# The language of a file that no -x precedes. hipcc compiles C++ as HIP.
CXX_SUFFIXES = (".cpp", ".cxx", ".cc", ".C")
CUDA_SUFFIXES = (".cu", ".cuh")
OTHER_SOURCE_SUFFIXES = {
    ".hip": "hip",
    ".hipi": "hip-cpp-output",
    ".i": "cpp-output",
    ".ii": "c++-cpp-output",
    ".s": "assembler",
    ".S": "assembler-with-cpp",
    ".cl": "cl",
    **dict.fromkeys((".c++", ".cp", ".CC", ".CPP", ".CXX"), "c++"),
    **dict.fromkeys((".h", ".hh", ".hpp", ".hxx", ".H"), "c++-header"),
    **dict.fromkeys((".bc", ".ll"), "ir"),
    ".cppm": "c++-module",
}
