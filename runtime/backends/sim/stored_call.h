// A kernel call that outlives its caller's arrays.
#pragma once

#include <vector>

#include "kernels/api.h"

namespace accrue::detail::simulated {

/// Like a GPU's launch, it holds pointers and geometry, and keeps no tensor alive.
class StoredCall {
 public:
  explicit StoredCall(const kernel::Call& call)
      : compute_(call.compute),
        write_count_(call.writes.size()),
        operands_(call.writes.begin(), call.writes.end()),
        params_(call.params) {
    operands_.insert(operands_.end(), call.reads.begin(), call.reads.end());
    for (const kernel::Operand& operand : operands_) {
      geometry_.insert(geometry_.end(), operand.sizes, operand.sizes + operand.rank);
      geometry_.insert(geometry_.end(), operand.strides, operand.strides + operand.rank);
    }
  }

  /// It refers to this object.
  kernel::Call call() {
    const std::int64_t* next = geometry_.data();
    for (kernel::Operand& operand : operands_) {
      operand.sizes = next;
      operand.strides = next + operand.rank;
      operand.owner = nullptr;
      next += 2 * operand.rank;
    }
    const std::span<const kernel::Operand> all = operands_;
    return {all.first(write_count_), all.subspan(write_count_), params_, compute_};
  }

 private:
  ScalarType compute_;
  std::size_t write_count_;
  std::vector<kernel::Operand> operands_;
  kernel::Params params_;
  std::vector<std::int64_t> geometry_;
};

}  // namespace accrue::detail::simulated
