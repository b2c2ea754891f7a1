// Reading an index on the device, where a bad entry can only be noted for the host.
#pragma once

#include "kernels/cuda/launch.cuh"
#include "kernels/families/indexing.h"

namespace accrue::detail::kernel::cuda {

class Index {
 public:
  /// That of a call of families/indexing.h.
  Index(const Call& call, std::int64_t limit_, const Context& context)
      : Index(call.reads[1], limit_, call.params.as<IndexParams>().skip, context) {}

  Index(const Operand& entries, std::int64_t limit_, std::optional<std::int64_t> skip,
        const Context& context)
      : count(entries.count),
        limit(limit_),
        data_(static_cast<const std::int64_t*>(entries.data)),
        stride_(entries.strides[0]),
        skipped_(skip.value_or(0)),
        skips_(skip.has_value()),
        op_(context.op),
        fault_(context.fault) {}

  /// `limit` for an entry that is to be skipped, or is out of range.
  ACCRUE_FN std::int64_t operator[](std::int64_t i) const {
    const std::int64_t entry = data_[i * stride_];
    if (is_bad(entry)) report(i);
    return is_bad(entry) || is_skipped(entry) ? limit : entry;
  }

  /// Only the first bad entry is reported, so that the message is the same every time. Entries
  /// from `least` up are in range.
  ACCRUE_FN void report(std::int64_t i, std::int64_t least = 0) const {
#pragma unroll 1
    for (std::int64_t earlier = i - 1; earlier >= 0; --earlier) {
      if (is_bad(data_[earlier * stride_], least)) return;
    }
    if (fault_->op) return;
    fault_->index = data_[i * stride_];
    fault_->limit = limit;
    __threadfence_system();
    fault_->op = op_;
  }

  std::int64_t count;
  std::int64_t limit;

 private:
  ACCRUE_FN bool is_skipped(std::int64_t entry) const { return skips_ && entry == skipped_; }
  ACCRUE_FN bool is_bad(std::int64_t entry, std::int64_t least = 0) const {
    return (entry < least || entry >= limit) && !is_skipped(entry);
  }

  const std::int64_t* data_;
  std::int64_t stride_;
  std::int64_t skipped_;
  bool skips_;
  const char* op_;
  volatile Fault* fault_;
};

}  // namespace accrue::detail::kernel::cuda
