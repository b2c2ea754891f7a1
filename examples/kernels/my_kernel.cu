// accrue bench --kernel my_kernel.cu
#include <accrue/bench.h>

__global__ void add(float* sum, const float* term, std::int64_t count) {
  const std::int64_t i = std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (i < count) sum[i] += term[i];
}

void launch(float* sum, const float* term, std::int64_t count, cudaStream_t stream) {
  add<<<(count + 255) / 256, 256, 0, stream>>>(sum, term, count);
}

const accrue::bench::Kernel kernel("my kernel", launch);
