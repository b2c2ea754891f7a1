// Copies from the host through pinned memory, so that they are queued and never waited for.
#pragma once

#include <deque>
#include <mutex>

#include "runtime/backends/cuda/errors.h"

namespace accrue::detail::gpu {

/// Of one device. It blocks only if every buffer of the size that it needs is still being read.
class Staging {
 public:
  /// The device is current. `source` may change once this returns.
  void upload(Site site, void* target, const void* source, std::size_t bytes, cudaStream_t stream);

 private:
  struct Buffer {
    void* data = nullptr;
    cudaEvent_t emptied = nullptr;
  };
  struct Pool {
    /// Moves a buffer that no copy is reading to the back.
    Buffer& next(Site site);

    std::size_t buffer_bytes;
    std::size_t most_buffers;
    std::deque<Buffer> buffers;  // In order of last use.
  };

  std::mutex mutex_;
  Pool small_{std::size_t{64} << 10, 256};
  Pool large_{std::size_t{2} << 20, 32};
};

}  // namespace accrue::detail::gpu
