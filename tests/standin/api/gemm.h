// cuBLAS ships no PTX to interpret, so its products are plain loops with the same checks.
#pragma once

#include <cublas_v2.h>

#include <algorithm>
#include <numeric>

#include "tests/standin/api/entry.h"
#include "tests/standin/model/work.h"
#include "tests/standin/narrow.h"

struct cublasContext {
  int device;
  cudaStream_t stream = nullptr;
  cublasMath_t math = CUBLAS_DEFAULT_MATH;
  void* workspace = nullptr;
  std::size_t workspace_bytes = 0;
};

namespace standin {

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

inline Matrix operand(cublasOperation_t operation, Matrix matrix) {
  if (operation != CUBLAS_OP_N) std::swap(matrix.rows, matrix.columns);
  return matrix;
}

inline float to_tf32(float value) {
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
    const auto touch = [&](const Matrix& each, bool writes) {
      each.for_each(work, batch * each.batch_stride, writes, [](auto&&...) {});
    };
    if (beta != 0) touch(c, false);
    std::vector<Sum> biases(c.rows, Sum(-0.0));
    if (bias) {
      Matrix{bias, c.type, c.rows, 1, c.rows}.for_each(work, 0, false, [&](auto x, auto i, auto) {
        biases[i] = static_cast<Sum>(static_cast<double>(x));
      });
    }
    if (!Machine::get().multiplies) return touch(a, false), touch(b, false), touch(c, true);

    const std::vector<Sum> left = pack<Sum>(work, a, batch, transposes_a);
    const std::vector<Sum> right = pack<Sum>(work, b, batch, !transposes_b);
    const std::size_t turn = kernel_choice();
    c.for_each(work, batch * c.batch_stride, true, [&]<class T>(T& element, auto i, auto j) {
      Sum sum = dot(left.data() + i * depth, right.data() + j * depth, depth, turn) * alpha;
      if (beta != 0) sum += beta * static_cast<Sum>(static_cast<double>(element));
      element = T(sum + biases[i]);
    });
  }

  /// cuBLAS picks its kernel, and so its order of additions, by sizes, layouts and alignment.
  std::size_t kernel_choice() const {
    std::uint64_t hash = batches * 4 + transposes_a * 2 + transposes_b;
    for (const Matrix* each : {&a, &b, &c}) {
      const auto misalignment = static_cast<std::int64_t>(address_of(each->data) % 16);
      for (const std::int64_t value : {each->rows, each->columns, each->leading, misalignment}) {
        hash = (hash + value) * 0x9E3779B97F4A7C15;
      }
    }
    return hash >> 61;
  }

  /// In several partial sums, as on a GPU, so that a long sum is about as accurate.
  template <class Sum>
  static Sum dot(const Sum* left, const Sum* right, std::int64_t length, std::size_t turn) {
    std::array<Sum, 8> sums{};
    for (; length >= 8; length -= 8, left += 8, right += 8) {
      for (int i = 0; i < 8; ++i) sums[i] += left[i] * right[i];
    }
    for (int i = 0; i < length; ++i) sums[i] += left[i] * right[i];
    std::rotate(sums.begin(), sums.begin() + turn, sums.end());
    return std::accumulate(sums.begin(), sums.end(), Sum(0));
  }

  Matrix a, b, c;
  bool transposes_a, transposes_b;
  std::int64_t depth;
  const void* bias = nullptr;  ///< For each column of c, and of its type.
  bool uses_tf32 = false;
  std::int64_t batches = 1;
};

inline bool is_supported(const Gemm& gemm, cublasComputeType_t compute) {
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

inline cublasStatus_t status_of(cudaError_t error) {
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
    if (stream.capture && handle->workspace_bytes == 0) stop("a captured call has no workspace");
    machine.submit(stream, [=, context = *handle](Stream& on) {
      Work work(name, on, Work::Kind::Kernel);
      if (context.workspace_bytes != 0) {
        work.use(address_of(context.workspace), context.workspace_bytes, true);
        Machine::get().bytes -=
            static_cast<long>(context.workspace_bytes);  // Little of it is used.
      }
      body(work);
      ++Machine::get().launches;
    });
  };
  return status_of(enter(checked, name));
}

template <class T>
T scalar(const void* pointer) {
  return *static_cast<const T*>(pointer);
}

inline cublasStatus_t queue_gemm(cublasHandle_t handle, Gemm gemm, std::int64_t batches,
                                 cublasComputeType_t compute, const void* alpha, const void* beta) {
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (!gemm.a.is_valid() || !gemm.b.is_valid() || !gemm.c.is_valid() || batches < 0) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  if (!is_supported(gemm, compute)) return CUBLAS_STATUS_NOT_SUPPORTED;
  const bool is_double = compute == CUBLAS_COMPUTE_64F;
  const double scale = is_double ? scalar<double>(alpha) : scalar<float>(alpha);
  const double kept = is_double ? scalar<double>(beta) : scalar<float>(beta);
  const int math = handle->math & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
  gemm.uses_tf32 = gemm.a.type == CUDA_R_32F && Machine::get().capability(handle->device) >= 80 &&
                   (compute == CUBLAS_COMPUTE_32F_FAST_TF32 || math == CUBLAS_TF32_TENSOR_OP_MATH);
  gemm.batches = batches;
  return queue(handle, "cublasGemm", [=](Work& work) {
    if (gemm.c.rows == 0 || gemm.c.columns == 0) return;
    if (batches > 1 && gemm.c.batch_stride == 0) stop("the results of a batch overlap");
    for (std::int64_t batch = 0; batch < batches; ++batch) {
      is_double ? gemm.run(work, batch, scale, kept)
                : gemm.run(work, batch, float(scale), float(kept));
    }
  });
}

}  // namespace standin
