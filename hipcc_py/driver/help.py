"""Holds what `--help` says."""

HELP = """\
usage: hipcc-py [hipcc and clang options] FILE...     compile and link HIP programs for AMD GPUs
       hipcc-py COMMAND [--help]

Commands:
  inspect    list the targets and kernels of a program, library, object or bundle
  check      say whether a file loads on a GPU and runtime, and why not; --load asks the runtime
  repair     mend, thin or compress the device code of a file
  extract    take the code objects out of a file
  bundle     make a bundle of code objects
  diff       compare the kernels of two builds
  doctor     say why a program or a build will not start
  cache      show the cache's hits and misses, or clear it
  launch     run a compiler as ccache does, and take over the HIP work of a clang
  prefix     lay out a ROCm-shaped folder for Makefiles and CMake
  completion print shell completion for bash, zsh or fish

Options that hipcc-py adds:
  --device-link                 link only the -fgpu-rdc device code, into one object for g++ or mpicxx
  --hipcc-why=NAME              show what brought a member, kernel or symbol into the link
  --hipcc-verify=on|strict|off  check that every kernel can load; strict makes warnings errors (default: on)
  --hipcc-ignore=KIND           accept one kind of finding, as `check --ignore` does
  --hipcc-link=safe|fine|whole  how far to split code generation (default: safe)
  --hipcc-precompile=HEADER     precompile the project's main header, as if by -include; or auto, or off
  --hipcc-self-check            compile plainly as well, and fail on a difference
  --hipcc-time[=TRACE.json]     show where the time went, or write a trace
  --hipcc-fingerprint           print what decides an object besides the command line, for ccache

Variables that hipcc-py adds:
  HIPCC_PY_JOBS                 the most jobs to run at once
  HIPCC_PY_CACHE                the folder of the cache, or off
  HIPCC_PY_CACHE_SIZE           how large the cache may grow
  HIPCC_PY_PRECOMPILE           as --hipcc-precompile; and HIPCC_PY_SELF_CHECK=1 as --hipcc-self-check
  HIPCC_PY_LAUNCHER             a command that runs each pass on another machine, such as srun

Options of hipcc:
  --offload-arch=ID,...         the GPU targets; also --amdgpu-target=, or HCC_AMDGPU_TARGET
  --genco                       write only the device code, as a bundle
  --hipcc-func-supp             do not inline every device function; --hipcc-no-func-supp does
  --hipcc-verbose=N             1 shows commands, 2 paths and 4 arguments; also HIPCC_VERBOSE
  --short-version, --cxxflags, --ldflags

Every other option goes to clang. `hipcc-py -help` lists those.
"""
