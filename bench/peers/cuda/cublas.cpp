// cuBLAS's axpy, as kernels. It takes one type for both operands.
#include <accrue/bench.h>
#include <cublas_v2.h>

#include <map>
#include <stdexcept>

namespace {

void require_success(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS) throw std::runtime_error(cublasGetStatusString(status));
}

cublasHandle_t handle_for(cudaStream_t stream) {
  static std::map<cudaStream_t, cublasHandle_t> handles;
  cublasHandle_t& handle = handles[stream];
  if (handle == nullptr) {
    require_success(cublasCreate(&handle));
    require_success(cublasSetStream(handle, stream));
  }
  return handle;
}

template <class T, cudaDataType kType>
void add(T* sum, const T* term, std::int64_t count, std::int64_t stride, cudaStream_t stream) {
  constexpr cudaDataType kWide = kType == CUDA_R_64F ? CUDA_R_64F : CUDA_R_32F;
  const std::conditional_t<kType == CUDA_R_64F, double, float> one = 1;
  require_success(cublasAxpyEx_64(handle_for(stream), count, &one, kWide, term, kType, stride, sum,
                                  kType, 1, kWide));
}

const accrue::bench::Kernel halves("cuBLAS", add<accrue::Half, CUDA_R_16F>);
const accrue::bench::Kernel bfloat16s("cuBLAS", add<accrue::BFloat16, CUDA_R_16BF>);
const accrue::bench::Kernel floats("cuBLAS", add<float, CUDA_R_32F>);
const accrue::bench::Kernel doubles("cuBLAS", add<double, CUDA_R_64F>);

}  // namespace
