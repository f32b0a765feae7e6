"""The flags by which each row of `cc1_options.py` gets into a pass, and a source that they affect."""

from hipcc_py.linker.interface.llvm_options import PLAIN_OPTIONS

# It goes into the header that is precompiled.
HEADER = r"""
extern "C" __device__ float __ocml_sin_f32(float), __ocml_sqrt_f32(float);
extern "C" __device__ double __ocml_sin_f64(double);
template <class T> __host__ __device__ T blend(T a, T b, T c) { return a * b + c / b + 0; }
inline __host__ __device__ bool overflows(int x) { return x + 1 < x; }
extern "C" int hipLaunchKernel_spt(const void *, dim3, dim3, void **, unsigned long, hipStream_t);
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
int alias(int *i, float *f, int ignored) { *i = 1; *f = 0; return *i; }
int follow(int *p, int n) { int first = *p; return p ? first + (p + n < p) : 0; }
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

# Each line is one compile. Its flags do not hide each other, and have the same shortcuts.
# With any one of these, a plain compile's result differs from that without.
AFFECTING = [
    ["-O0"],
    ["-O1", "-DVALUE=5", "-fno-rtti", "-fPIC", "-MMD -MP", "-ffp-contract=off", "-w"],
    ["-O1 -funroll-loops", "-DVALUE=5 -UVALUE -DVALUE=6", "-fno-exceptions", "-fno-pic", "-ffp-contract=on"],
    ["-O2", "-std=c++20", "-Ifolder", "-fwrapv", "-fno-plt", "-Wno-unused-variable", "-fgpu-flush-denormals-to-zero"],
    ["-Os", "-iquote folder", "-funsigned-char", "-fcf-protection"],
    ["-Oz", "-isystem folder", "-fno-strict-aliasing", "-fstack-clash-protection", "-fmessage-length=40"],
    ["-fno-inline", "-idirafter folder", "-fno-threadsafe-statics", "-fno-omit-frame-pointer", "-fhip-kernel-arg-name"],
    ["-fno-unroll-loops", "-include forced.h", "-mavx2", "-Wextra -pedantic -Wpadded", "-fno-math-errno"],
    ["-ffunction-sections -fdata-sections", "-fstack-protector-strong --param=ssp-buffer-size=4", "-v"],
    ["-fvisibility=hidden -fvisibility-inlines-hidden", "-ffile-prefix-map=a.hip=b.hip", "-mcode-object-version=4"],
    ["-Xarch_host -march=haswell -Xarch_host -mtune=skylake", "--gpu-max-threads-per-block=256"],
    ["--offload-arch=gfx90a:sramecc+:xnack-", "-fno-hip-fp32-correctly-rounded-divide-sqrt"],
    ["--offload-arch=gfx90a -munsafe-fp-atomics"],
    ["--offload-arch=gfx90a:sramecc-:xnack+", "--hipcc-no-func-supp -fno-inline"],
    ["-fno-sized-deallocation", "-fno-delete-null-pointer-checks", "-ftrivial-auto-var-init=pattern"],
    ["-fno-strict-overflow", "-fno-inline-functions"],
    ["-Og"],
    ["-fcolor-diagnostics"],
    ["-flto"],
    ["-fgpu-rdc"],
    ["-Wunused-macros", "-Wsystem-headers -Wpadded"],
    ["-Weverything"],
    ["-Rpass=inline"],
    ["-ffp-contract=fast", "-gline-tables-only"],
    ["-ffast-math"],
    ["-ffinite-math-only", "-funsafe-math-optimizations"],
    ["-g", "-g -gdwarf-4 -gz"],
]
# These change what is accepted, or code that the source does not have.
INERT = [
    [
        *("-pthread", "-isysroot /", "-pedantic-errors -w", "-fno-offload-uniform-block", "-dumpdir folder/"),
        "-ftemplate-depth=99 -fconstexpr-depth=99 -fconstexpr-steps=9999 -ftemplate-backtrace-limit=0",
        *("-cxx-isystem folder -Xclang -c-isystem -Xclang folder", "-fgpu-default-stream=per-thread"),
    ],
    [
        *("-fclang-abi-compat=14", "-faligned-new", "-fsized-deallocation", "-fno-trapping-math"),
        *("-fbracket-depth=1024", "-finline-functions"),
    ],
    ["-fcuda-approx-transcendentals", *_LLVM_OPTIONS.values()],
    ["-fopenmp", "-Wno-pass-failed"],
    ["-Werror=unused-macros -Wno-unused-macros"],
    ["--offload-new-driver"],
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
        "-fgpu-approx-transcendentals -funsafe-math-optimizations -complex-range= -fno-sized-deallocation",
        (22, 99): "-fdwarf2-cfi-asm -fatomic-ignore-denormal-mode -fwrapv-pointer -fextend-variable-liveness=",
        (23, 99): "-fembed-offload-object=",
        (24, 99): "-foffload-include-binary: -mxnack -mno-xnack -msramecc -mno-sramecc",
    }.items()
    for row in rows.split()
}
