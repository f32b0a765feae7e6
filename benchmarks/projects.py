"""The source trees that the benchmarks build."""

from pathlib import Path
from string import Template

_SYSTEM_HEADERS = [
    ["vector", "cstdio"],
    ["iostream", "vector"],
    ["cstdio"],
    ["cmath", "cstdlib", "vector"],
    ["algorithm", "vector", "cstdio"],
]
_ORDINARY = Template("""
__global__ void scale_$n(float *out, const float *in, float factor, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) out[i] = factor * in[i] + $n.0f;
}

__global__ void sum_$n(float *out, const float *in, int count) {
  __shared__ float partial[256];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  partial[threadIdx.x] = i < count ? sqrtf(in[i] * in[i] + $n.0f) : 0.0f;
  __syncthreads();
  for (int step = 128; step > 0; step /= 2) {
    if (threadIdx.x < step) partial[threadIdx.x] += partial[threadIdx.x + step];
    __syncthreads();
  }
  if (threadIdx.x == 0) out[blockIdx.x] = partial[0];
}

int run_$n(float *out, float *in, int count) {
  scale_$n<<<(count + 255) / 256, 256>>>(in, in, 2.0f, count);
  sum_$n<<<(count + 255) / 256, 256>>>(out, in, count);
  return hipGetLastError();
}
""")
_COMMON_HEADER = """#ifndef PROJECT_COMMON_H
#define PROJECT_COMMON_H
#define PROJECT_VERSION 3
#include <hip/hip_runtime.h>
#include <cstdio>
#include <vector>

inline int report(hipError_t error) { return error ? std::puts(hipGetErrorString(error)) : 0; }
template <class T> __device__ T squared(T value) { return value * value; }
#endif
"""
_MAKEFILE = """OBJECTS := $(patsubst %.cpp,%.o,$(wildcard *.cpp))
FLAGS := -O3 --offload-arch=gfx90a --offload-arch=gfx906
prog: $(OBJECTS) ; $(HIPCC) $(FLAGS) $^ -o $@
%.o: %.cpp ; $(HIPCC) $(FLAGS) -MD -c $< -o $@
"""
_ROCPRIM = Template("""#include <hip/hip_runtime.h>
#include <rocprim/rocprim.hpp>

__device__ int mix(int value);

__global__ void prepare_$n(int *out) { out[threadIdx.x] = mix(threadIdx.x) + $device_constant; }

struct Order$n {
  __host__ __device__ bool operator()($type a, $type b) const { return a + $n < b + $n; }
};
struct Sum$n {
  __host__ __device__ $type operator()($type a, $type b) const { return a + b + $n; }
};

int run_$n(void *scratch, size_t bytes, $type *in, $type *out, size_t count) {
  prepare_$n<<<1, 64>>>(static_cast<int *>(scratch));
  int status = rocprim::merge_sort(scratch, bytes, in, out, count, Order$n());
  status |= rocprim::inclusive_scan(scratch, bytes, in, out, count, Sum$n());
  status |= rocprim::reduce(scratch, bytes, in, out, count, Sum$n());
  return status + $host_constant;
}
""")
# __syncthreads in Debian's headers calls this. It is in a device library that clang 22 no longer links.
FENCE = """#include <hip/hip_runtime.h>
extern "C" __device__ void __atomic_work_item_fence(__cl_mem_fence_flags, __memory_order, __memory_scope) {
  __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup");
}
"""
_TYPES = ("int", "float", "double", "unsigned", "long", "short")


def ordinary_files(folder: Path, count: int = 40, ways: int = 2) -> None:
    """Each starts with a comment, HIP's header and some of C++'s, in one of up to five ways."""
    for n in range(count):
        headers = "".join(f"#include <{name}>\n" for name in _SYSTEM_HEADERS[n % ways])
        text = f"// Part {n}.\n#include <hip/hip_runtime.h>\n{headers}{_ORDINARY.substitute(n=n)}"
        (folder / f"part{n:02}.cpp").write_text(text + ("int main() {}\n" if n == 0 else ""))
    (folder / "Makefile").write_text(_MAKEFILE)


def files_with_own_headers(folder: Path, count: int = 40) -> None:
    """Each starts with a header of its own, which starts with the project's, which defines a macro before HIP's."""
    (folder / "common.h").write_text(_COMMON_HEADER)
    for n in range(count):
        (folder / f"part{n:02}.h").write_text(
            f'#pragma once\n#include "common.h"\nint run_{n}(float *, float *, int);\n'
        )
        text = f'#include "part{n:02}.h"\n{_ORDINARY.substitute(n=n)}'
        (folder / f"part{n:02}.cpp").write_text(text + ("int main() {}\n" if n == 0 else ""))
    (folder / "Makefile").write_text(_MAKEFILE)


def rocprim_unit(n: int, device_constant: int = 0, host_constant: int = 0) -> str:
    return _ROCPRIM.substitute(n=n, type=_TYPES[n % 6], device_constant=device_constant, host_constant=host_constant)


def rocprim_units(folder: Path, count: int = 12) -> None:
    for n in range(count):
        (folder / f"unit{n:02}.hip").write_text(rocprim_unit(n))
    shared = "#include <hip/hip_runtime.h>\n__device__ int mix(int value) { return value * 31 + (value >> 3); }\n"
    (folder / "mix.hip").write_text(shared + "int main() {}\n")


def small_units(folder: Path, count: int) -> None:
    """Each has one kernel, which calls a function of the unit before. They need no header, to compile quickly."""
    device, kernel = "__attribute__((device))", "__attribute__((global))"
    for n in range(count):
        before = f"step_{max(n - 1, 0)}"
        (folder / f"small{n:04}.hip").write_text(
            "struct dim3 { unsigned x, y, z; };\n"
            'extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);\n'
            f"{device} int {before}(int);\n"
            f"{device} int step_{n}(int x) {{ return x * {n + 3} + 1; }}\n"
            f"{kernel} void kernel_{n}(int *out) {{ for (int i = 0; i < 8; i++) out[i] = {before}(out[out[i]]); }}\n"
            + ("int main() {}\n" if n == 0 else "")
        )
