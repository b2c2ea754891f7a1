// The operands of a model's job, which the arena also takes to PyTorch.
#pragma once

#include <cmath>
#include <fstream>

#include "bench/own/own.h"
#include "bench/worker/random.h"

namespace worker {

inline constexpr std::int64_t kHeadSize = 64;

struct Inputs {
  Tensors leaves;  ///< Those that get a gradient.
  Tensors data;

  Inputs to(accrue::ScalarType type, accrue::Device device = accrue::kCPU) const {
    Inputs result;
    for (const Tensor& leaf : leaves)
      result.leaves.push_back(leaf.detach().to(device, type).requires_grad_());
    for (const Tensor& x : data)
      result.data.push_back(x.to(device, x.is_floating_point() ? type : x.dtype()));
    return result;
  }
};

/// Each list is a line with its length, then each tensor's sizes on a line and its float32 values.
inline void write_arena(const std::vector<Tensors>& lists) {
  std::ofstream arena("/proc/self/fd/" + std::to_string(kArena), std::ios::binary);
  for (const Tensors& list : lists) {
    arena << list.size() << '\n';
    for (const Tensor& tensor : list) {
      const std::vector<float> values = values_of(tensor);
      arena << to_text(tensor.sizes().vec()) << '\n';
      arena.write(reinterpret_cast<const char*>(values.data()), 4 * std::ssize(values));
    }
  }
  require(arena.flush().good(), "cannot share the operands with the peers");
}

inline Tensor uniform(Random& random, accrue::IntArrayRef sizes, double deviation = 1,
                      double mean = 0) {
  std::int64_t count = 1;
  for (const std::int64_t size : sizes) count *= size;
  return tensor_of(random.floats(count, deviation * std::sqrt(3.0), mean), sizes);
}

}  // namespace worker
