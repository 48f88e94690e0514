namespace demo {
template <typename T> __global__ void scale(T *out, const T *in, int n, T a) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  T v = in[i];
  out[i * n + 2] = a * v; // store
}
template __global__ void scale<float>(float *, const float *, int, float);
} // namespace demo

extern "C" __global__ void count(int *bins, const int *keys) {
  atomicAdd(&bins[keys[threadIdx.x]], threadIdx.y); // atomic
}

__device__ __noinline__ void put(int *cell, int value) {
  *cell = value; // callee
}

extern "C" __global__ void calls(int *cells) { put(cells + threadIdx.x, threadIdx.y); }

extern "C" __global__ void mixed(double *out, const float4 *in, long n) {
  __shared__ double cells[64];
  double sum = 0;
#pragma unroll 1
  for (long i = threadIdx.x; i < n; i += 32) {
    float4 v = in[i];
    sum = sum * v.x + (long)v.y + __shfl_down_sync(~0u, v.z + v.w, 1);
  }
  cells[threadIdx.x] = sum;
  __syncthreads();
  out[threadIdx.x] = cells[63 - threadIdx.x];
}

__device__ __forceinline__ void set(int *cell) {
  *cell = 7; // inner
}

__device__ __forceinline__ void set_next(int *cell) {
  set(cell + 1); // middle
}

extern "C" __global__ void nested(int *cells) {
  set_next(cells + threadIdx.x); // outer
}
