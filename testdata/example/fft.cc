// The program's only kernel. It reaches the link inside libfft.a.
#include "fft.h"

#include <cstdio>

__global__ void butterfly(float2 *values, int half) {
  int index = threadIdx.x;
  if (index == 0) printf("butterfly over %d pairs\n", half);
  float sine, cosine;
  sincospif(-float(index) / half, &sine, &cosine);
  float2 even = values[index], odd = values[index + half];
  float2 turned = make_float2(odd.x * cosine - odd.y * sine, odd.x * sine + odd.y * cosine);
  values[index] = even + turned;
  values[index + half] = even - turned;
}

hipError_t fft_stage(float2 *values, int count) {
  butterfly<<<1, count / 2>>>(values, count / 2);
  return hipGetLastError();
}
