#pragma once
#include <hip/hip_runtime.h>

// One radix-2 stage over `count` values on the GPU; `count` is even and at most 2048.
hipError_t fft_stage(float2 *values, int count);
