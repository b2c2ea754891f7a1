// The few calls of cuBLAS that accrue and its benchmarks make.
#include "tests/standin/api/gemm.h"

using namespace standin;

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return status_of(enter([&](Machine& machine) {
    for (const auto& each : machine.captures) {
      if (each->thread == std::this_thread::get_id()) stop("a handle is created inside a capture");
    }
    *handle = new cublasContext{machine.current_device().index};
  }));
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  const std::unique_ptr<cublasContext> owned(handle);
  return status_of(
      enter_context([&](Machine& machine) { machine.wait_for(machine.device(owned->device)); }));
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  handle->stream = stream;
  handle->workspace_bytes = 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, std::size_t bytes) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (address_of(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = workspace;
  handle->workspace_bytes = workspace ? bytes : 0;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t math) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  handle->math = math;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode_v2(cublasHandle_t handle, cublasPointerMode_t mode) {
  if (mode != CUBLAS_POINTER_MODE_HOST) stop("cuBLAS scalars on the device are not supported");
  return handle ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library was not initialized";
    case CUBLAS_STATUS_INVALID_VALUE:
      return "an unsupported value or parameter was passed to the function";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "the requested functionality is not supported";
    default: return "<unknown>";
  }
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t op_a, cublasOperation_t op_b, std::int64_t m,
    std::int64_t n, std::int64_t k, const void* alpha, const void* a, cudaDataType a_type,
    std::int64_t lda, long long stride_a, const void* b, cudaDataType b_type, std::int64_t ldb,
    long long stride_b, const void* beta, void* c, cudaDataType c_type, std::int64_t ldc,
    long long stride_c, std::int64_t batches, cublasComputeType_t compute, cublasGemmAlgo_t) {
  const Gemm gemm{.a = operand(op_a, {a, a_type, m, k, lda, stride_a}),
                  .b = operand(op_b, {b, b_type, k, n, ldb, stride_b}),
                  .c = {c, c_type, m, n, ldc, stride_c},
                  .transposes_a = op_a != CUBLAS_OP_N,
                  .transposes_b = op_b != CUBLAS_OP_N,
                  .depth = k};
  return queue_gemm(handle, gemm, batches, compute, alpha, beta);
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t op_a,
                               cublasOperation_t op_b, std::int64_t m, std::int64_t n,
                               std::int64_t k, const void* alpha, const void* a,
                               cudaDataType a_type, std::int64_t lda, const void* b,
                               cudaDataType b_type, std::int64_t ldb, const void* beta, void* c,
                               cudaDataType c_type, std::int64_t ldc, cublasComputeType_t compute,
                               cublasGemmAlgo_t algorithm) {
  return cublasGemmStridedBatchedEx_64(handle, op_a, op_b, m, n, k, alpha, a, a_type, lda, 0, b,
                                       b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, compute,
                                       algorithm);
}

cublasStatus_t cublasAxpyEx_64(cublasHandle_t handle, std::int64_t n, const void* alpha,
                               cudaDataType alpha_type, const void* x, cudaDataType x_type,
                               std::int64_t x_step, void* y, cudaDataType y_type,
                               std::int64_t y_step, cudaDataType compute) {
  if (x_step < 1 || y_step < 1) stop("cuBLAS increments below 1 are not supported");
  const bool is_double = x_type == CUDA_R_64F;
  if (x_type != y_type || alpha_type != compute || compute != (is_double ? x_type : CUDA_R_32F)) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const double scale = is_double ? scalar<double>(alpha) : scalar<float>(alpha);
  return queue(handle, "cublasAxpyEx", [=](Work& work) {
    std::vector<double> terms;
    Matrix{x, x_type, 1, n, x_step}.for_each(work, 0, false, [&](auto element, auto, auto) {
      terms.push_back(static_cast<double>(element));
    });
    Matrix{y, y_type, 1, n, y_step}.for_each(work, 0, true, [&]<class T>(T& sum, auto, auto i) {
      const auto old = static_cast<double>(sum);
      sum = T(is_double ? std::fma(scale, terms[i], old)
                        : std::fma(float(scale), float(terms[i]), float(old)));
    });
  });
}

}  // extern "C"
