// The index operand of an indexing call, and the check that precedes every write.
#pragma once

#include <cstdint>

#include "kernels/api.h"
#include "kernels/families/indexing.h"

namespace accrue::detail::kernel::cpu {

class IndexList {
 public:
  explicit IndexList(const Call& call)
      : data_(static_cast<const std::int64_t*>(call.reads[1].data)),
        size_(call.reads[1].count),
        stride_(size_ > 1 ? call.reads[1].strides[0] : 0),
        skip_(call.params.as<IndexParams>().skip) {}

  std::int64_t size() const { return size_; }
  std::int64_t operator[](std::int64_t i) const { return data_[i * stride_]; }
  bool skips(std::int64_t entry) const { return entry == skip_; }

  /// BadIndex for the first entry that is neither skipped nor in [0, limit).
  Status check(std::int64_t limit) const {
    for (std::int64_t i = 0; i < size_; ++i) {
      const std::int64_t entry = (*this)[i];
      if ((entry < 0 || entry >= limit) && !skips(entry)) return {Status::BadIndex, entry};
    }
    return {};
  }

  /// Orders positions in this list by their entries, and equal entries by position.
  void sort(std::int64_t* positions, std::int64_t count) const;

 private:
  const std::int64_t* data_;
  std::int64_t size_;
  std::int64_t stride_;
  std::optional<std::int64_t> skip_;
};

/// The kernel of Op::Unique.
Status unique(const Call& call) noexcept;

}  // namespace accrue::detail::kernel::cpu
