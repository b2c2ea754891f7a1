#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>

#include "kernels/cuda/sort.h"

namespace accrue::detail::kernel::cuda {
namespace {

/// Calls `algorithm(storage, bytes)` to learn its needs, and again to run it.
template <class Algorithm>
void with_storage(const char* name, Context& context, const Algorithm& algorithm) {
  cudaGetLastError();  // CUB would take an unread error of the host program's for its own.
  std::size_t bytes = 0;
  context.check(algorithm(nullptr, bytes), name);
  context.check(algorithm(context.scratch(bytes), bytes), name);
}

}  // namespace

Pairs sort_pairs(Pairs pairs, std::int64_t count, int bits, Context& context) {
  cub::DoubleBuffer keys(pairs.keys, context.scratch_of<std::int64_t>(count));
  cub::DoubleBuffer values(pairs.values, context.scratch_of<std::int64_t>(count));
  with_storage("cub::DeviceRadixSort", context, [&](void* storage, std::size_t& bytes) {
    return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, values, count, 0, bits,
                                           context.stream);
  });
  return {keys.Current(), values.Current()};
}

void copy_distinct(const std::int64_t* values, std::int64_t count, std::int64_t* distinct,
                   std::int64_t* found, Context& context) {
  with_storage("cub::DeviceSelect", context, [&](void* storage, std::size_t& bytes) {
    return cub::DeviceSelect::Unique(storage, bytes, values, distinct, found, count,
                                     context.stream);
  });
}

}  // namespace accrue::detail::kernel::cuda
