// cub::DeviceTransform, as kernels. CUB has it from 2.8 on.
#include <cub/version.cuh>

#if CUB_VERSION >= 200800
#include <accrue/bench.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cub/device/device_transform.cuh>

#include "bench/peers/cuda/errors.h"

namespace {

template <class Sum, class Term>
struct Add {
  using Wide = std::conditional_t<std::is_same_v<Sum, double>, double, float>;
  __device__ Sum operator()(Sum sum, Term term) const { return Sum(Wide(sum) + Wide(term)); }
};

template <class Sum, class Term>
void add(Sum* sum, const Term* term, std::int64_t count, cudaStream_t stream) {
  const auto inputs = cuda::std::make_tuple(static_cast<const Sum*>(sum), term);
  worker::require_success(
      "cub::DeviceTransform",
      cub::DeviceTransform::Transform(inputs, sum, count, Add<Sum, Term>(), stream));
}

template <class Sum>
struct Kernels {
  accrue::bench::Kernel from_half{"CUB", add<Sum, __half>};
  accrue::bench::Kernel from_bfloat16{"CUB", add<Sum, __nv_bfloat16>};
  accrue::bench::Kernel from_float{"CUB", add<Sum, float>};
  accrue::bench::Kernel from_double{"CUB", add<Sum, double>};
};

const Kernels<__half> into_half;
const Kernels<__nv_bfloat16> into_bfloat16;
const Kernels<float> into_float;
const Kernels<double> into_double;

}  // namespace

extern "C" const char* accrue_bench_version() {
  static const std::string version = std::to_string(CUB_MAJOR_VERSION) + "." +
                                     std::to_string(CUB_MINOR_VERSION) + "." +
                                     std::to_string(CUB_SUBMINOR_VERSION);
  return version.c_str();
}
#endif
