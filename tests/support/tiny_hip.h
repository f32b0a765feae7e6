// Enough of HIP to define and launch kernels. With -nogpuinc, a pass over this takes a twentieth of the
// time that HIP's own headers take.
#pragma once

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))

// A kernel whose symbol is its name.
#define KERNEL(name) extern "C" __global__ void name(int *out)
#define LAUNCH(kernel) kernel<<<1, 1>>>(nullptr)

struct dim3 {
  unsigned x, y, z;
  dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};
typedef struct ihipStream_t *hipStream_t;

extern "C" {
int __hipPushCallConfiguration(dim3 grid, dim3 block, __SIZE_TYPE__ shared = 0, hipStream_t stream = nullptr);
int hipLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, __SIZE_TYPE__ shared, hipStream_t);
int hipMemcpyFromSymbol(void *to, const void *symbol, __SIZE_TYPE__ size, __SIZE_TYPE__ offset, int kind);
int hipDeviceSynchronize();
int printf(const char *format, ...);
}

// The value of a device variable, or -1 if the runtime cannot find it.
inline int device_value(const int &variable) {
  const int device_to_host = 2;
  int value;
  return hipMemcpyFromSymbol(&value, &variable, sizeof value, 0, device_to_host) ? -1 : value;
}
