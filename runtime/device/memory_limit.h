// What set_memory_limit has asked of one device's allocator.
#pragma once

#include <accrue/device.h>

#include <limits>
#include <utility>

#include "runtime/core/check.h"

namespace accrue::detail {

class MemoryLimit {
 public:
  /// 0 is no limit.
  std::int64_t exchange(std::int64_t bytes) { return std::exchange(bytes_, bytes); }
  bool is_set() const { return bytes_ > 0; }
  std::int64_t most() const {
    return bytes_ > 0 ? bytes_ : std::numeric_limits<std::int64_t>::max();
  }

  /// It is an error if a request for `asked` bytes, which takes a `block`, would go over.
  void check(const char* op, Device device, std::size_t asked, std::size_t block,
             std::size_t in_use) const {
    if (bytes_ == 0 || in_use + block <= static_cast<std::size_t>(bytes_)) return;
    fail_for_memory({op, ": out of memory on ", device, ": ", asked, " bytes were asked for, with ",
                     in_use, " in use by tensors and a limit of ", bytes_,
                     ". Use smaller tensors or micro-batches, or raise the limit."});
  }

 private:
  std::int64_t bytes_ = 0;
};

}  // namespace accrue::detail
