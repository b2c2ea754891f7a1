// Copies of weights, laid out for the products that a window's micro-batches repeat.
#pragma once

#include <unordered_map>

#include "runtime/tensor/matrix.h"
#include "runtime/tensor/revision.h"

namespace accrue::detail {

/// Bfloat16 instructions read a weight where it lies only if its elements are neighbours along the
/// sum. For `linear` they are so in forward, but backward has to rearrange the whole weight, which
/// for a few rows takes longer than the arithmetic. A transposed copy does that once for the
/// window, and changes no bit.
class PackedWeights {
 public:
  static constexpr std::size_t kBudget = std::size_t{256} << 20;

  /// The tensor of the right factor of a product with `rows` rows, or a copy in a better layout. A
  /// copy is made when the same values are asked for a second time, while the budget lasts.
  Tensor find(std::int64_t rows, const Factor& weight);
  void clear();

 private:
  struct Entry {
    Revision revision;
    Tensor copy;
  };

  std::unordered_map<const std::byte*, Entry> entries_;
  std::size_t bytes_ = 0;
};

/// Those of the window whose backward pass this thread is running, if it keeps any.
ACCRUE_THREAD_LOCAL inline PackedWeights* packed_weights = nullptr;

/// For a formula: the tensor to use as `weight`.
inline Tensor best_layout(std::int64_t rows, const Factor& weight) {
  return packed_weights ? packed_weights->find(rows, weight) : weight.tensor;
}

}  // namespace accrue::detail
