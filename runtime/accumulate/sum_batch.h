// Small gradients of one backward pass that wait to share a kernel launch.
#pragma once

#include <accrue/stream.h>

#include <span>
#include <vector>

#include "runtime/tensor/tensor_impl.h"

namespace accrue::detail {

class LeafSum;

/// Until it is flushed, the sums lack these terms. So its pass flushes it before any of the
/// program's code runs, and at the end.
class SumBatch {
 public:
  /// Whether a launch costs more than adding this term. The CPU has no such cost.
  static bool takes(const TensorImpl& term) {
    return !term.device.is_cpu() && term.count <= kSmallTerm;
  }

  bool empty() const { return entries_.empty(); }
  /// Whether the terms hold enough memory that they should not wait for more.
  bool is_full() const { return elements_ >= kMostElements; }

  /// The term is ready on the current stream, which will add it. The sum must outlive the batch.
  void push(LeafSum& sum, const Tensor& term);
  /// Adds every term, with one launch for each stream. It is empty afterwards, even if this throws.
  void flush() {
    if (!empty()) add_all();
  }

 private:
  static constexpr std::int64_t kSmallTerm = 1 << 16;
  static constexpr std::int64_t kMostElements = 1 << 22;

  struct Entry {
    LeafSum* sum;
    Tensor term;
    Stream stream;
  };

  void add_all();
  static void add_together(std::span<Entry> entries);

  std::vector<Entry> entries_;
  std::int64_t elements_ = 0;
};

}  // namespace accrue::detail
