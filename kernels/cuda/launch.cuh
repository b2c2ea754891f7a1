// Starting a kernel, and finding a thread's work in it.
#pragma once

#include <algorithm>
#include <type_traits>

#include "kernels/cuda/families.h"
#include "kernels/scalar_fn.h"

#define ACCRUE_FN __device__ __forceinline__

namespace accrue::detail::kernel::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = ~0U;
inline constexpr int kThreads = 256;

/// Before CUDA 12.1, a kernel's parameters are limited to 4 KiB.
inline constexpr std::size_t kParameterBytes = CUDART_VERSION >= 12010 ? 32764 : 4096;

struct Grid {
  std::int64_t blocks;
  int threads;
  std::size_t shared_bytes = 0;
};

/// Enough blocks to fill the device several times over. Each then loops over its share.
inline std::int64_t looping_blocks(std::int64_t wanted, const Context& context) {
  return std::min<std::int64_t>(wanted, 128 * context.multiprocessors);
}

/// For a kernel that calls `for_each_index(count, ...)`.
inline Grid grid_for(std::int64_t count, const Context& context) {
  const auto threads = std::min<std::int64_t>(kThreads, ceil_div(count, kWarp) * kWarp);
  return {looping_blocks(ceil_div(count, kThreads), context), static_cast<int>(threads)};
}

/// Does nothing for an empty grid.
template <class... Parameters>
void start(Context& context, Grid grid, void (*kernel)(Parameters...),
           const std::type_identity_t<Parameters>&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= kParameterBytes);
  if (grid.blocks == 0) return;
  const void* const function = reinterpret_cast<const void*>(kernel);
  if (grid.shared_bytes > 48 << 10) {
    context.check(cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                       static_cast<int>(grid.shared_bytes)),
                  "cudaFuncSetAttribute");
  }
  void* addresses[] = {const_cast<Parameters*>(&arguments)...};
  context.check(cudaLaunchKernel(function, static_cast<unsigned>(grid.blocks), grid.threads,
                                 addresses, grid.shared_bytes, context.stream),
                "cudaLaunchKernel");
}

ACCRUE_FN std::int64_t thread_index() {
  return std::int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

ACCRUE_FN std::int64_t thread_count() { return std::int64_t{gridDim.x} * blockDim.x; }

template <class Visit>
ACCRUE_FN void for_each_index(std::int64_t count, const Visit& visit) {
#pragma unroll 1
  for (std::int64_t i = thread_index(); i < count; i += thread_count()) visit(i);
}

/// The last of `count` ascending values that is at most `value`. The first must be.
template <class T>
ACCRUE_FN std::int64_t last_at_most(const T* values, std::int64_t count, T value) {
  std::int64_t low = 0;
  while (count > 1) {
    const std::int64_t half = count / 2;
    if (values[low + half] <= value) low += half;
    count -= half;
  }
  return low;
}

/// Calls visit(T()) with float or double: the type in which arithmetic on `type` is done.
template <class Visit>
void with_wide_type(ScalarType type, const Visit& visit) {
  type == kFloat64 ? visit(double()) : visit(float());
}

/// Calls visit(T()) with the type in which elements of `type` are moved and added.
template <class Visit>
void with_exact_type(ScalarType type, const Visit& visit) {
  isFloatingType(type) ? with_wide_type(type, visit) : visit(std::int64_t());
}

}  // namespace accrue::detail::kernel::cuda
