// An ordinary file of numerical kernels: shared memory, barriers, atomics, maths functions and templates.
#include <hip/hip_runtime.h>

constexpr int tile = 16;
constexpr int block = tile * tile;

template <class T> __global__ void multiply(const T *a, const T *b, T *c, int n) {
  __shared__ T a_tile[tile][tile], b_tile[tile][tile];
  int x = threadIdx.x, y = threadIdx.y;
  int column = blockIdx.x * tile + x, row = blockIdx.y * tile + y;
  T sum = 0;
  for (int start = 0; start < n; start += tile) {
    a_tile[y][x] = a[row * n + start + x];
    b_tile[y][x] = b[(start + y) * n + column];
    __syncthreads();
    for (int k = 0; k < tile; k++) sum += a_tile[y][k] * b_tile[k][x];
    __syncthreads();
  }
  c[row * n + column] = sum;
}

template <class T> __global__ void activate(T *values) {
  T x = values[blockIdx.x * block + threadIdx.x];
  values[blockIdx.x * block + threadIdx.x] = x * (1 + erf(x / sqrt(T(2)))) / 2;
}

template <class T> __global__ void accumulate(const T *values, T *total) {
  __shared__ T partial[block];
  int index = threadIdx.x;
  partial[index] = values[blockIdx.x * block + index];
  for (int half = block / 2; half > 0; half /= 2) {
    __syncthreads();
    if (index < half) partial[index] += partial[index + half];
  }
  if (index == 0) atomicAdd(total, partial[0]);
}

// The matrices are n by n, and n is a multiple of `tile`.
template <class T> hipError_t layer(const T *a, const T *b, T *c, T *total, int n) {
  multiply<<<dim3(n / tile, n / tile), dim3(tile, tile)>>>(a, b, c, n);
  activate<<<n * n / block, block>>>(c);
  accumulate<<<n * n / block, block>>>(c, total);
  return hipGetLastError();
}

template hipError_t layer(const float *, const float *, float *, float *, int);
template hipError_t layer(const double *, const double *, double *, double *, int);
