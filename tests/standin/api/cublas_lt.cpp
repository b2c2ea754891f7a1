// The part of cuBLASLt that adds a bias to a product.
#include <cublasLt.h>

#include <cstring>

#include "tests/standin/api/gemm.h"

using namespace standin;

namespace {

struct Product {
  cublasComputeType_t compute;
  cublasOperation_t op_a = CUBLAS_OP_N;
  cublasOperation_t op_b = CUBLAS_OP_N;
  cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

/// An algorithm, too, is the preferences that it was chosen for.
struct Preference {
  std::uint64_t workspace_bytes = 0;
  std::uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  std::uint32_t alignments[4] = {256, 256, 256, 256};
};

template <class T, class Opaque>
T& contents(Opaque* opaque) {
  static_assert(sizeof(T) <= sizeof(Opaque));
  return *reinterpret_cast<T*>(opaque);
}

template <class T>
cublasStatus_t set(T& field, const void* value, std::size_t bytes) {
  if (bytes != sizeof field) return CUBLAS_STATUS_INVALID_VALUE;
  std::memcpy(static_cast<void*>(&field), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t layout, std::size_t,
                                                 cudaDataType type, std::uint64_t rows,
                                                 std::uint64_t columns, std::int64_t leading) {
  contents<Matrix>(layout) = {nullptr, type, std::int64_t(rows), std::int64_t(columns), leading};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t product, std::size_t,
                                               cublasComputeType_t compute, cudaDataType scale) {
  if (scale != CUDA_R_32F) stop("unknown scale type ", scale);
  contents<Product>(product) = {compute};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t product,
                                              cublasLtMatmulDescAttributes_t attribute,
                                              const void* value, std::size_t bytes) {
  auto& self = contents<Product>(product);
  switch (attribute) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return set(self.op_a, value, bytes);
    case CUBLASLT_MATMUL_DESC_TRANSB: return set(self.op_b, value, bytes);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return set(self.epilogue, value, bytes);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return set(self.bias, value, bytes);
    default: stop("unknown attribute of a product ", attribute);
  }
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t preference,
                                                     std::size_t) {
  contents<Preference>(preference) = {};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t attribute,
                                                    const void* value, std::size_t bytes) {
  auto& self = contents<Preference>(preference);
  switch (attribute) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return set(self.workspace_bytes, value, bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return set(self.reductions, value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return set(self.alignments[0], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return set(self.alignments[1], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return set(self.alignments[2], value, bytes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return set(self.alignments[3], value, bytes);
    default: stop("unknown preference ", attribute);
  }
}

// It finds nothing for a result with an odd number of rows, so that programs must cope with that.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* found) {
  *found = contents<Matrix>(d).rows % 2 == 0 ? 1 : 0;
  contents<Preference>(&results[0].algo) = contents<Preference>(preference);
  return *found > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  const auto& product = contents<Product>(description);
  const auto& chosen = contents<const Preference>(algorithm);
  if (c != d || product.epilogue != CUBLASLT_EPILOGUE_BIAS) stop("an unknown kind of product");
  const void* const operands[] = {a, b, c, d};
  for (int i = 0; i < 4; ++i) {
    if (address_of(operands[i]) % chosen.alignments[i] != 0) return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  const auto at = [](const void* data, cublasLtMatrixLayout_t layout) {
    Matrix matrix = contents<Matrix>(layout);
    matrix.data = data;
    return matrix;
  };
  Gemm gemm{.a = at(a, a_layout),
            .b = at(b, b_layout),
            .c = at(d, d_layout),
            .transposes_a = product.op_a != CUBLAS_OP_N,
            .transposes_b = product.op_b != CUBLAS_OP_N,
            .bias = product.bias};
  const Matrix left = operand(product.op_a, gemm.a), right = operand(product.op_b, gemm.b);
  gemm.depth = left.columns;
  if (workspace_bytes < chosen.workspace_bytes || left.rows != gemm.c.rows ||
      right.rows != gemm.depth || right.columns != gemm.c.columns) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  // A cuBLAS handle may serve as one of cuBLASLt.
  cublasContext context{reinterpret_cast<cublasHandle_t>(handle)->device, stream,
                        CUBLAS_DEFAULT_MATH, workspace, workspace_bytes};
  return queue_gemm(&context, gemm, 1, product.compute, alpha, beta);
}

}  // extern "C"
