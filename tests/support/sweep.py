"""The flags by which each row of `cc1_options.py` gets into a pass, and a source that they affect."""

from hipcc_py.linker.interface.llvm_options import PLAIN_OPTIONS

# It goes into the header that is precompiled.
HEADER = r"""
extern "C" __device__ float __ocml_sin_f32(float), __ocml_sqrt_f32(float);
extern "C" __device__ double __ocml_sin_f64(double);
template <class T> __host__ __device__ T blend(T a, T b, T c) { return a * b + c / b + 0; }
inline __host__ __device__ bool overflows(int x) { return x + 1 < x; }
inline int is_negative(char c) { return c < 0; }
struct Shape { virtual int area() { return 1; } virtual ~Shape() {} };
"""
SOURCE = r"""
#if __has_include(<found.h>)
#include <found.h>
#endif
#if __has_include("quoted.h")
#include "quoted.h"
#endif
#ifndef VALUE
#define VALUE 1
#endif
#define UNUSED_MACRO
template <int N> struct Deep { static constexpr int value = Deep<N - 1>::value + 1; };
template <> struct Deep<0> { static constexpr int value = 0; };
static __device__ int helper(int *p, int n) { int sum = 0; for (int i = 0; i < n; i++) sum += p[i] * i; return sum; }
__device__ float total;
__global__ void maths(float *f, double *d, int *p, int n) {
  int unused, table[12];
  __attribute__((shared)) float tile[64];
  for (int i = 0; i < 12; i++) table[i] = p[i];
  for (int i = 0; i < 40; i++) tile[i] = f[i] * f[p[i]];
  f[0] = blend(f[1], f[2], f[3]) + __ocml_sin_f32(f[4]) + __ocml_sqrt_f32(tile[*p]) + (f[5] != f[5]);
  d[0] = __ocml_sin_f64(d[1]);
  p[0] = helper(p, n) + helper(p + 9, n) + overflows(n) + table[p[3]] + VALUE + Deep<9>::value;
  __hip_atomic_fetch_add(f + 7, 1.f, __ATOMIC_RELAXED, 4);
}
int external(const void *), counter;
int alias(int *i, float *f) { *i = 1; *f = 0; return *i; }
float host(float *f, char *text, int n) {
  static int once = external(__FILE__);
  char buffer[9000];
  Shape shape;
  for (int i = 0; i < n; i++) f[i] = blend(f[i], f[n], 2.f);
  maths<<<1, 1>>>(f, nullptr, &counter, n);
  return __builtin_sqrtf(*f) + external(buffer) + external(&shape) + is_negative(*text)
    + overflows(n) + once + __cplusplus;
}
"""
FILES = {"folder/found.h": "#define VALUE 2", "folder/quoted.h": "int quoted = 3;", "forced.h": "#define VALUE 4"}

_NEWER = {"amdgpu-kernarg-preload-count", "greedy-reverse-local-assignment", "lsr-drop-solution"}
_NOT_TRIED = {"amdgpu-spill-cfi-saved-regs", "treat-scalable-fixed-error-as-warning", "amdhsa-code-object-version"}
_LLVM_OPTIONS = {  # of those not tried, the first is AMD's alone, and clang adds the others to every pass
    "older": " ".join(f"-mllvm -{name}=1" for name in sorted(PLAIN_OPTIONS - _NEWER - _NOT_TRIED)),
    "newer": " ".join(f"-mllvm -{name}=1" for name in sorted(_NEWER)),
}

# With each of these, a plain compile's result differs from that without.
AFFECTING = [
    *("-O0", "-O1", "-O2", "-Os", "-Oz", "-fno-inline", "-fno-unroll-loops", "-O1 -funroll-loops", "-flto"),
    *("-DVALUE=5", "-DVALUE=5 -UVALUE -DVALUE=6", "-std=c++20", "-Ifolder", "-iquote folder", "-isystem folder"),
    *("-idirafter folder", "-include forced.h", "-MMD -MP", "-ffile-prefix-map=a.hip=b.hip", "-v"),
    *("-w", "-Wno-unused-variable", "-Wextra -pedantic -Wpadded", "-Wunused-macros", "-Weverything"),
    *("-Wsystem-headers -Wpadded", "-Rpass=inline", "-fcolor-diagnostics", "-fmessage-length=40"),
    *("-fPIC", "-fno-pic", "-fno-omit-frame-pointer", "-ffunction-sections -fdata-sections", "-fno-plt"),
    *("-fcf-protection", "-fstack-protector-strong --param=ssp-buffer-size=4", "-fstack-clash-protection"),
    *("-Xarch_host -march=haswell -Xarch_host -mtune=skylake", "-mavx2", "-mcode-object-version=5"),
    *("-fno-rtti", "-fno-exceptions", "-fvisibility=hidden -fvisibility-inlines-hidden", "-fno-strict-aliasing"),
    *("-fwrapv", "-funsigned-char", "-fno-threadsafe-statics", "-fgpu-rdc", "--gpu-max-threads-per-block=256"),
    *("-fgpu-default-stream=per-thread", "-fhip-kernel-arg-name", "-fno-hip-fp32-correctly-rounded-divide-sqrt"),
    *("-munsafe-fp-atomics", "-fgpu-flush-denormals-to-zero", "-fno-math-errno", "-ffp-contract=off"),
    *("-ffp-contract=on", "-ffp-contract=fast", "-ffast-math", "-ffinite-math-only", "-funsafe-math-optimizations"),
    *("-g", "-g -gdwarf-4 -gz", "-gline-tables-only", "--offload-arch=gfx90a:sramecc+:xnack-"),
    *("--offload-arch=gfx90a:sramecc-:xnack+", "--hipcc-no-func-supp -fno-inline"),
]
# These change what is accepted, or code that the source does not have.
INERT = [
    *("-pthread", "-fopenmp", "-Wno-pass-failed", "-Werror=unused-macros -Wno-unused-macros", "-isysroot /"),
    "-ftemplate-depth=99 -fconstexpr-depth=99 -fconstexpr-steps=9999 -ftemplate-backtrace-limit=0",
    "-pedantic-errors -w",
    *("-fno-offload-uniform-block", "--offload-new-driver", "-dumpdir folder/", "-fcuda-approx-transcendentals"),
    "-cxx-isystem folder -Xclang -c-isystem -Xclang folder",
    *_LLVM_OPTIONS.values(),
]

# The first and the last clang that takes a flag, or gives a pass a row, if not all do.
FLAG_VERSIONS = {
    **dict.fromkeys(("-fno-offload-uniform-block", "--offload-new-driver", "-dumpdir folder/"), (19, 99)),
    _LLVM_OPTIONS["newer"]: (19, 99),
}
ROW_VERSIONS = {
    row: versions
    for versions, rows in {
        (0, 0): "-gheterogeneous-dwarf= -dependency-dot:",  # AMD's clang adds the one, and we add the other to -MMD
        (15, 15): "--mrelax-relocations -mrelax-all -fvisibility: -fconstexpr-steps: -fconstexpr-depth: "
        "-ftemplate-depth: -ftemplate-backtrace-limit: -fcuda-approx-transcendentals -menable-unsafe-fp-math "
        "-fdenormal-fp-math=",
        (15, 19): "-munsafe-fp-atomics",
        (15, 22): "-emit-llvm-uselists",
        (15, 23): "-fcuda-include-gpubinary:",
        (19, 23): "--offload-new-driver",
        (19, 99): "-dumpdir: -ftemplate-backtrace-limit= -fskip-odr-check-in-gmf -fvisibility= -fconstexpr-steps= "
        "-fconstexpr-depth= -ftemplate-depth= -fno-offload-uniform-block -fno-hip-fp32-correctly-rounded-divide-sqrt "
        "-fgpu-approx-transcendentals -funsafe-math-optimizations -complex-range=",
        (22, 99): "-fdwarf2-cfi-asm -fatomic-ignore-denormal-mode",
        (23, 99): "-fembed-offload-object=",
        (24, 99): "-foffload-include-binary: -mxnack -mno-xnack -msramecc -mno-sramecc",
    }.items()
    for row in rows.split()
}
