#include <cstdio>

#include "fft.h"

int main() {
  const int count = 128;
  float2 *values = nullptr;
  hipError_t status = hipMalloc(&values, count * sizeof *values);
  if (status == hipSuccess) status = hipMemset(values, 0, count * sizeof *values);
  if (status == hipSuccess) status = fft_stage(values, count);
  if (status == hipSuccess) status = hipDeviceSynchronize();
  std::puts(hipGetErrorName(status));
  return status != hipSuccess;
}
