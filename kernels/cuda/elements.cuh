// Reading and writing elements whose type and layout are known only at run time.
//
// The branch on the type is the same for all threads, and saves building each kernel for every mix
// of types. pack.cuh takes it once for several elements.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/cuda/launch.cuh"
#include "kernels/walk.h"

namespace accrue::detail::kernel::cuda {

/// An operand without its geometry. Null if it is absent.
struct Elements {
  Elements() = default;
  Elements(const Operand& operand)
      : data(operand.in_memory() ? operand.data : nullptr), dtype(operand.dtype) {}
  ACCRUE_SCALAR_FN Elements(void* address, ScalarType type) : data(address), dtype(type) {}

  ACCRUE_SCALAR_FN explicit operator bool() const { return data != nullptr; }

  template <class T>
  ACCRUE_FN T load(std::int64_t i) const {
    if (dtype == kFloat32) return static_cast<T>(at<float>(i));
    if (dtype == kFloat64) return static_cast<T>(at<double>(i));
    if (dtype == kBFloat16) return static_cast<T>(__bfloat162float(at<__nv_bfloat16>(i)));
    if (dtype == kFloat16) return static_cast<T>(__half2float(at<__half>(i)));
    if (dtype == kInt64) return static_cast<T>(at<std::int64_t>(i));
    return static_cast<T>(dtype == kInt32  ? at<std::int32_t>(i)
                          : dtype == kInt8 ? at<std::int8_t>(i)
                                           : at<std::uint8_t>(i));
  }

  template <class T>
  ACCRUE_FN void store(std::int64_t i, T value) const {
    if (dtype == kFloat32) {
      at<float>(i) = static_cast<float>(value);
    } else if (dtype == kFloat64) {
      at<double>(i) = static_cast<double>(value);
    } else if (dtype == kBFloat16) {
      at<__nv_bfloat16>(i) = __float2bfloat16(static_cast<float>(value));
    } else if (dtype == kFloat16) {
      at<__half>(i) = __float2half(static_cast<float>(value));
    } else if (dtype == kInt64) {
      at<std::int64_t>(i) = static_cast<std::int64_t>(value);
    } else if (dtype == kInt32) {
      at<std::int32_t>(i) = static_cast<std::int32_t>(static_cast<std::int64_t>(value));
    } else {
      // int8 and uint8 both keep the lowest byte.
      at<std::uint8_t>(i) =
          dtype == kBool ? value != 0 : static_cast<std::uint8_t>(static_cast<std::int64_t>(value));
    }
  }

  void* data;
  ScalarType dtype;

 private:
  template <class T>
  ACCRUE_FN T& at(std::int64_t i) const {
    T* const elements = static_cast<T*>(data);
    __builtin_assume(__isGlobal(elements));
    return elements[i];
  }
};

/// An operand that may also be a constant.
template <class T>
struct Input {
  Input() = default;
  Input(const Operand& operand) : elements(operand) {
    if (operand.kind == Operand::Kind::Constant) constant = operand.constant<T>();
  }

  Elements elements{nullptr, kFloat32};
  T constant = 0;
};

template <int N>
struct Offsets {
  std::int64_t of[N];
};

/// A Walk of its first N operands, for a kernel's parameters.
template <int N>
struct Layout {
  Layout() = default;
  explicit Layout(const Walk& walk) : count(walk.count()), rank(walk.rank()) {
    for (int d = 0; d < rank; ++d) {
      dims[d].size = walk.dim(d).size;
      std::copy_n(walk.dim(d).strides.begin(), N, dims[d].strides);
    }
  }

  ACCRUE_FN Offsets<N> offsets(std::int64_t position) const {
    Offsets<N> at{};
#pragma unroll 1
    for (int d = 0; d < rank; ++d) {
      const std::int64_t outer = d + 1 < rank ? position / dims[d].size : 0;
      const std::int64_t index = position - outer * dims[d].size;
#pragma unroll
      for (int k = 0; k < N; ++k) at.of[k] += index * dims[d].strides[k];
      position = outer;
    }
    return at;
  }

  std::int64_t count = 0;
  int rank = 0;
  struct {
    std::int64_t size;
    std::int64_t strides[N];
  } dims[kMaxRank];
};

/// Whether the operands in memory all have their elements side by side, in one order.
inline bool is_flat(const Walk& walk, std::span<const Operand* const> operands) {
  for (std::size_t k = 0; k < operands.size() && walk.count() > 1; ++k) {
    if (operands[k]->in_memory() && walk.stride(static_cast<int>(k)) != 1) return false;
  }
  return walk.rank() == 1;
}

}  // namespace accrue::detail::kernel::cuda
