// cuBLAS ships no PTX to interpret, so its few calls are plain loops with the same checks.
#include <cublas_v2.h>

#include <numeric>

#include "tests/standin/api/entry.h"
#include "tests/standin/model/work.h"
#include "tests/standin/narrow.h"

using namespace standin;

struct cublasContext {
  int device;
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

namespace {

template <class Visit>
auto with_element(cudaDataType type, Visit visit) {
  switch (type) {
    case CUDA_R_16F: return visit(Half());
    case CUDA_R_16BF: return visit(BFloat());
    case CUDA_R_32F: return visit(0.0F);
    case CUDA_R_64F: return visit(0.0);
    default: stop("unknown cuBLAS data type ", type);
  }
}

/// Columns of `rows` elements, which start `leading` elements apart.
struct Matrix {
  bool is_valid() const { return rows >= 0 && columns >= 0 && leading >= std::max(rows, 1L); }

  /// Calls `visit` with each element, and its row and column.
  template <class Visit>
  void for_each(Work& work, std::int64_t offset, bool writes, Visit visit) const {
    with_element(type, [&]<class T>(T) {
      if (address_of(data) % sizeof(T) != 0) stop("misaligned matrix at ", data);
      for (std::int64_t column = 0; column < columns; ++column) {
        const Address first = address_of(data) + (offset + column * leading) * sizeof(T);
        auto* elements = reinterpret_cast<T*>(work.use(first, rows * sizeof(T), writes));
        for (std::int64_t row = 0; row < rows; ++row) visit(elements[row], row, column);
      }
    });
  }

  const void* data;
  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  std::int64_t batch_stride = 0;
};

Matrix operand(cublasOperation_t operation, Matrix matrix) {
  if (operation != CUBLAS_OP_N) std::swap(matrix.rows, matrix.columns);
  return matrix;
}

float to_tf32(float value) {
  if (!std::isfinite(value)) return value;
  return std::bit_cast<float>((std::bit_cast<std::uint32_t>(value) + 0x1000) & ~0x1fffU);
}

struct Gemm {
  /// Lays out a factor so that the summed index is the fastest.
  template <class Sum>
  std::vector<Sum> pack(Work& work, const Matrix& matrix, std::int64_t batch,
                        bool sums_down_columns) const {
    std::vector<Sum> packed(matrix.rows * matrix.columns);
    if (packed.empty()) return packed;
    matrix.for_each(work, batch * matrix.batch_stride, false, [&](auto element, auto i, auto j) {
      const auto value = static_cast<Sum>(static_cast<double>(element));
      packed[sums_down_columns ? j * depth + i : i * depth + j] =
          uses_tf32 ? to_tf32(value) : value;
    });
    return packed;
  }

  template <class Sum>
  void run(Work& work, std::int64_t batch, Sum alpha, Sum beta) const {
    const std::vector<Sum> left = pack<Sum>(work, a, batch, transposes_a);
    const std::vector<Sum> right = pack<Sum>(work, b, batch, !transposes_b);
    c.for_each(work, batch * c.batch_stride, true, [&]<class T>(T& element, auto i, auto j) {
      Sum sum = dot(left.data() + i * depth, right.data() + j * depth, depth) * alpha;
      if (beta != 0) sum += beta * static_cast<Sum>(static_cast<double>(element));
      element = T(sum);
    });
  }

  /// In several partial sums, as on a GPU, so that a long sum is about as accurate.
  template <class Sum>
  static Sum dot(const Sum* left, const Sum* right, std::int64_t length) {
    std::array<Sum, 8> sums{};
    for (; length >= 8; length -= 8, left += 8, right += 8) {
      for (int i = 0; i < 8; ++i) sums[i] += left[i] * right[i];
    }
    for (int i = 0; i < length; ++i) sums[i] += left[i] * right[i];
    return std::accumulate(sums.begin(), sums.end(), Sum(0));
  }

  Matrix a, b, c;
  bool transposes_a, transposes_b;
  std::int64_t depth;
  bool uses_tf32 = false;
};

bool is_supported(const Gemm& gemm, cublasComputeType_t compute) {
  const cudaDataType in = gemm.a.type;
  const cudaDataType out = gemm.c.type;
  if (in != gemm.b.type) return false;
  switch (compute) {
    case CUBLAS_COMPUTE_64F: return in == CUDA_R_64F && out == in;
    case CUBLAS_COMPUTE_32F_FAST_TF32: return in == CUDA_R_32F && out == in;
    case CUBLAS_COMPUTE_32F: return in != CUDA_R_64F && (out == in || out == CUDA_R_32F);
    default: stop("unknown cuBLAS compute type ", compute);
  }
}

cublasStatus_t status_of(cudaError_t error) {
  return error == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED;
}

/// Runs `body` as one piece of work on the handle's stream.
template <class Run>
cublasStatus_t queue(cublasHandle_t handle, const char* name, Run body) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  const auto checked = [&](Machine& machine) {
    const int current = machine.current_device().index;
    Stream& stream = machine.stream(handle->stream);
    if (current != handle->device || stream.device != handle->device) {
      stop("wrong device: a cuBLAS handle of device ", handle->device, " is used with device ",
           current, " current and a stream of device ", stream.device);
    }
    Work work(name, stream, Work::Kind::Kernel);
    if (handle->workspace_bytes != 0) {
      work.use(address_of(handle->workspace), handle->workspace_bytes, true);
    }
    body(machine, work);
    ++machine.launches;
  };
  return status_of(enter(checked, name));
}

template <class T>
T scalar(const void* pointer) {
  return *static_cast<const T*>(pointer);
}

}  // namespace

extern "C" {

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return status_of(enter(
      [&](Machine& machine) { *handle = new cublasContext{machine.current_device().index}; }));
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
  Gemm gemm{.a = operand(op_a, {a, a_type, m, k, lda, stride_a}),
            .b = operand(op_b, {b, b_type, k, n, ldb, stride_b}),
            .c = {c, c_type, m, n, ldc, stride_c},
            .transposes_a = op_a != CUBLAS_OP_N,
            .transposes_b = op_b != CUBLAS_OP_N,
            .depth = k};
  if (!gemm.a.is_valid() || !gemm.b.is_valid() || !gemm.c.is_valid() || batches < 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (!is_supported(gemm, compute)) return CUBLAS_STATUS_NOT_SUPPORTED;
  return queue(handle, "cublasGemm", [&](Machine& machine, Work& work) {
    if (m == 0 || n == 0) return;
    if (batches > 1 && stride_c == 0) stop("the results of a batch overlap");
    const int math = handle->math & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    gemm.uses_tf32 =
        a_type == CUDA_R_32F && machine.capability(handle->device) >= 80 &&
        (compute == CUBLAS_COMPUTE_32F_FAST_TF32 || math == CUBLAS_TF32_TENSOR_OP_MATH);
    for (std::int64_t batch = 0; batch < batches; ++batch) {
      if (compute == CUBLAS_COMPUTE_64F) {
        gemm.run(work, batch, scalar<double>(alpha), scalar<double>(beta));
      } else {
        gemm.run(work, batch, scalar<float>(alpha), scalar<float>(beta));
      }
    }
  });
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
  return queue(handle, "cublasAxpyEx", [&](Machine&, Work& work) {
    std::vector<double> terms;
    Matrix{x, x_type, 1, n, x_step}.for_each(work, 0, false, [&](auto element, auto, auto) {
      terms.push_back(static_cast<double>(element));
    });
    Matrix{y, y_type, 1, n, y_step}.for_each(work, 0, true, [&]<class T>(T& sum, auto, auto i) {
      const auto old = static_cast<double>(sum);
      sum = T(is_double ? std::fma(scalar<double>(alpha), terms[i], old)
                        : std::fma(scalar<float>(alpha), float(terms[i]), float(old)));
    });
  });
}

}  // extern "C"
